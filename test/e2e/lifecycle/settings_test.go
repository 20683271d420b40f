package lifecycle_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

var components = []string{e2e.Operator, e2e.Core, e2e.Provider}

// get asks a component's port for its metrics, with no credentials, trusting only service-ca.
func (c cluster) get(component, port string, maxVersion uint16) (status int, serial string, err error) {
	instances := c.Instances(component)
	if len(instances) != 1 {
		return 0, "", fmt.Errorf("%s has %d processes", component, len(instances))
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.ServiceCA)
	config := &tls.Config{RootCAs: roots, ServerName: component + "." + names.OperatorNamespace + ".svc", MaxVersion: maxVersion}
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Get("https://" + instances[0].Ports[port] + "/metrics")
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	return response.StatusCode, response.TLS.PeerCertificates[0].SerialNumber.String(), nil
}

// settings changes them all while the operator is Unmanaged, so that the operands restart once.
func (c cluster) settings(t *testing.T) {
	g := NewWithT(t)
	for _, component := range components {
		status, _, err := c.get(component, "metrics", tls.VersionTLS12)
		g.Expect(status, err).To(Equal(http.StatusUnauthorized), component)
	}

	// Nothing uses this proxy, since all is on loopback. Its certificate is the new authority.
	proxy := httptest.NewTLSServer(http.NotFoundHandler())
	defer proxy.Close()
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}))
	bundle := &corev1.ConfigMap{}
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: "openshift-config", Name: "user-ca-bundle"}, bundle)).To(Succeed())
	bundle.Data["ca-bundle.crt"] += authority
	g.Expect(c.Client.Update(t.Context(), bundle)).To(Succeed())
	c.OC(t, "patch", "proxy", "cluster", "--subresource=status", "--type=merge", "-p", `{"status":{"httpsProxy":"`+proxy.URL+`","noProxy":".svc,127.0.0.0/8"}}`)
	c.OC(t, "patch", "apiserver", "cluster", "--type=merge", "-p", `{"spec":{"tlsSecurityProfile":{"type":"Modern","modern":{}}}}`)
	c.configure(t, `{"managementState":"Managed","logLevel":"TraceAll"}`)

	for _, component := range components {
		c.Eventually(t, component+" has the settings", func() error {
			if _, _, err := c.get(component, "metrics", tls.VersionTLS13); err != nil {
				return err
			}
			if _, _, err := c.get(component, "metrics", tls.VersionTLS12); err == nil || !strings.Contains(err.Error(), "protocol version") {
				return errors.Join(errors.New("it does not refuse TLS 1.2"), err)
			}
			return c.checkPod(t, component, proxy.URL, authority)
		})
	}
	c.healthy(t)
	// Reconciles are logged from level 5. The invariants show that no Secret ever is.
	c.Eventually(t, "the operator logs at the new level", func() error {
		if !strings.Contains(c.Logs(t, e2e.Operator), "Reconcile successful") {
			return errors.New("it logs no reconcile")
		}
		return nil
	})
}

// checkPod looks at the pod of a component's running process.
func (c cluster) checkPod(t *testing.T, component, proxy, authority string) error {
	for _, instance := range c.Instances(component) {
		pod, trust := &corev1.Pod{}, &corev1.ConfigMap{}
		if err := c.Client.Get(t.Context(), instance.Pod, pod); err != nil {
			return err
		}
		if component != e2e.Operator && !slices.Contains(instance.Args, "--v=7") {
			return fmt.Errorf("its arguments are %v", instance.Args)
		}
		if env := pod.Spec.Containers[0].Env; !slices.Contains(env, corev1.EnvVar{Name: "HTTPS_PROXY", Value: proxy}) {
			return fmt.Errorf("its environment is %v", env)
		}
		mounted := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil })].ConfigMap.Name
		if err := c.Client.Get(t.Context(), client.ObjectKey{Namespace: pod.Namespace, Name: mounted}, trust); !strings.Contains(trust.Data["ca-bundle.crt"], authority) {
			return errors.Join(errors.New("it does not mount the new authority"), err)
		}
	}
	return nil
}

func (c cluster) rotation(t *testing.T) {
	type endpoint struct{ component, port string }
	serials := map[endpoint]string{{e2e.Operator, "metrics"}: "", {e2e.Provider, "metrics"}: "", {e2e.Core, "metrics"}: "", {e2e.Core, "webhook"}: ""}
	renewed := func() {
		t.Helper()
		for e, old := range serials {
			c.Eventually(t, fmt.Sprint(e, " serves a new certificate"), func() error {
				_, serial, err := c.get(e.component, e.port, tls.VersionTLS13)
				if err != nil || serial == old {
					return errors.Join(errors.New("it does not"), err)
				}
				serials[e] = serial
				return nil
			})
		}
	}
	renewed()
	c.RotateServiceCerts(t)
	renewed()
	c.OC(t, "annotate", "machinedeployment", "worker", inMachines, "example.com/webhooks=work")
}
