package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const (
	kubeconfigSuffix = "-kubeconfig"
	kubeconfigKey    = "value"
	// tokenLifetime is long because only the operator renews the token, and core can drain no Node without one.
	tokenLifetime = 365 * 24 * time.Hour

	// renewAnnotation says when half of the token's life is over.
	renewAnnotation = "capibridge.openshift.io/renew-after"
	// checksumAnnotation changes with the kubeconfig, and with the account, whose tokens die with it.
	checksumAnnotation = "capibridge.openshift.io/seal"
)

// ensureKubeconfig keeps the Secret through which core reaches this cluster's Nodes.
func (r *reconciler) ensureKubeconfig(ctx context.Context, cluster string) error {
	account := &corev1.ServiceAccount{}
	if err := r.reader.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: components.WorkloadServiceAccount}, account); err != nil {
		return err
	}
	secret := &corev1.Secret{}
	key := client.ObjectKey{Namespace: names.MachineNamespace, Name: cluster + kubeconfigSuffix}
	if err := r.client.Get(ctx, key, secret); client.IgnoreNotFound(err) != nil {
		return err
	}
	ca := r.apiServer.CAData
	if len(ca) == 0 && r.apiServer.CAFile != "" {
		var err error
		if ca, err = os.ReadFile(r.apiServer.CAFile); err != nil {
			return err
		}
	}
	checksum := func(kubeconfig []byte) string {
		return fmt.Sprintf("%.8x", sha256.Sum256(bytes.Join([][]byte{kubeconfig, ca, []byte(r.apiServer.Host), []byte(account.UID)}, []byte{0})))
	}

	kubeconfig := secret.Data[kubeconfigKey]
	renew, err := time.Parse(time.RFC3339, secret.Annotations[renewAnnotation])
	if now := r.clock.Now(); err != nil || !now.Before(renew) || secret.Annotations[checksumAnnotation] != checksum(kubeconfig) {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(int64(tokenLifetime.Seconds()))}}
		if err := r.client.SubResource("token").Create(ctx, account.DeepCopy(), request); err != nil {
			return fmt.Errorf("requesting a token for %s: %w", account.Name, err)
		}
		// The API server may give a shorter life than was asked for.
		renew = now.Add(request.Status.ExpirationTimestamp.Sub(now) / 2)
		kubeconfig, err = clientcmd.Write(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{cluster: {Server: r.apiServer.Host, CertificateAuthorityData: ca}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{account.Name: {Token: request.Status.Token}},
			Contexts:       map[string]*clientcmdapi.Context{cluster: {Cluster: cluster, AuthInfo: account.Name}},
			CurrentContext: cluster,
		})
		if err != nil {
			return err
		}
	}
	return r.ensure(ctx, secret, cluster, key.Name, func() {
		if secret.ResourceVersion == "" {
			secret.Type = clusterv1.ClusterSecretType
		}
		secret.Data = map[string][]byte{kubeconfigKey: kubeconfig}
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, renewAnnotation, renew.UTC().Format(time.RFC3339))
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, checksumAnnotation, checksum(kubeconfig))
	})
}
