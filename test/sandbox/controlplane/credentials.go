package controlplane

import (
	"context"
	"fmt"
	"net"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/capibridge/capibridge/test/sandbox/loopback"
)

// Tokens are never renewed, so they must outlast any sandbox.
const tokenSeconds = 30 * 24 * 60 * 60

// ServiceAccount returns a connection with a new token of that account's.
func (c *ControlPlane) ServiceAccount(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenSeconds))}}
	request, err := c.clientset.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("requesting a token for %s/%s: %w", namespace, name, err)
	}
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = request.Status.Token
	return config, nil
}

func (c *ControlPlane) user(name string, groups ...string) (*rest.Config, error) {
	pair, err := c.ca.Client(name, groups...)
	config := rest.AnonymousClientConfig(c.Config)
	config.CertData, config.KeyData = pair.Cert, pair.Key
	return config, err
}

// WriteKubeconfig saves a connection, with a default namespace, as a kubeconfig file.
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}

func listening(port int) error {
	conn, err := net.Dial("tcp", loopback.Address(port))
	if err != nil {
		return err
	}
	return conn.Close()
}
