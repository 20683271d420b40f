package sandbox

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scraper does not verify certificates: it dials a pod, whose certificate names its Service.
var scraper = &http.Client{
	Timeout:   time.Minute,
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

// Metrics scrapes the port named "metrics" of each of a component's processes,
// with an account that may only do that, as Prometheus does.
func (s *Sandbox) Metrics(ctx context.Context, component string) (string, error) {
	instances := s.Instances(component)
	if len(instances) == 0 {
		return "", fmt.Errorf("%s is not running", component)
	}
	token, err := s.scraperToken(ctx)
	if err != nil {
		return "", err
	}
	var all []byte
	for _, instance := range instances {
		address, ok := instance.Ports["metrics"]
		if !ok {
			return "", fmt.Errorf("%s has no port named metrics", component)
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/metrics", nil)
		if err != nil {
			return "", err
		}
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := scraper.Do(request)
		if err != nil {
			return "", err
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.StatusCode != http.StatusOK {
			return "", errors.Join(fmt.Errorf("the metrics of %s: %s", component, response.Status), err)
		}
		all = append(all, body...)
	}
	return string(all), nil
}

func (s *Sandbox) scraperToken(ctx context.Context) (string, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "sandbox-scraper"}}
	meta := metav1.ObjectMeta{Name: "sandbox:scraper"}
	for _, object := range []client.Object{
		account,
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: meta,
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		},
	} {
		if err := s.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return "", err
		}
	}
	config, err := s.ServiceAccount(ctx, account.Namespace, account.Name)
	if err != nil {
		return "", err
	}
	return config.BearerToken, nil
}
