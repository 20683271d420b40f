package approver

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capibridge/capibridge/test/sandbox/guest"
)

func TestClientRules(t *testing.T) {
	for name, test := range map[string]struct {
		user   string
		after  time.Duration
		linked bool
		want   bool
	}{
		"a new machine":     {user: guest.BootstrapUser, want: true},
		"another requester": {user: "system:node:a"},
		"too early":         {user: guest.BootstrapUser, after: -11 * time.Second},
		"too late":          {user: guest.BootstrapUser, after: 2*time.Hour + time.Second},
		"already a Node":    {user: guest.BootstrapUser, linked: true},
	} {
		machine, csr := &mapiv1beta1.Machine{}, &certificatesv1.CertificateSigningRequest{}
		machine.CreationTimestamp = metav1.Now()
		csr.CreationTimestamp = metav1.NewTime(machine.CreationTimestamp.Add(test.after))
		csr.Spec.SignerName, csr.Spec.Username = certificatesv1.KubeAPIServerClientKubeletSignerName, test.user
		if test.linked {
			machine.Status.NodeRef = &corev1.ObjectReference{Name: "a"}
		}
		if got := admitsClient(machine, csr); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestServerRules(t *testing.T) {
	for name, test := range map[string]struct {
		user, node, dns, ip string
		want                bool
	}{
		"its own names":     {"a", "a", "a", "10.0.0.1", true},
		"another requester": {"b", "a", "a", "10.0.0.1", false},
		"another Node's":    {"a", "b", "a", "10.0.0.1", false},
		"a foreign name":    {"a", "a", "b", "10.0.0.1", false},
		"a foreign address": {"a", "a", "a", "10.0.0.2", false},
	} {
		machine := &mapiv1beta1.Machine{Status: mapiv1beta1.MachineStatus{
			NodeRef:   &corev1.ObjectReference{Name: test.node},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalDNS, Address: "A."}, {Type: corev1.NodeInternalIP, Address: "10.0.0.1"}},
		}}
		csr := &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: certificatesv1.KubeletServingSignerName, Username: nodeUserPrefix + test.user, Groups: []string{"system:nodes"},
		}}
		request := &x509.CertificateRequest{
			Subject: pkix.Name{CommonName: nodeUserPrefix + "a"}, DNSNames: []string{test.dns}, IPAddresses: []net.IP{net.ParseIP(test.ip)},
		}
		if got := admitsServer(machine, csr, request, "a"); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
