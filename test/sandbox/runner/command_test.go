package runner

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCommandLineIsRewritten(t *testing.T) {
	g := NewWithT(t)
	p := &pod{dir: "/pod", ports: map[int32]int{8443: 12001, 9443: 12002}, object: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}}}
	args, env, err := new(Runner).commandLine(t.Context(), p, &corev1.Container{
		Command: []string{"/usr/bin/x", "run"},
		Args: []string{
			"--metrics-addr=:8443", "--bind=0.0.0.0:8443", "--webhook-port=9443", "--qps=9443", "--health-addr=:1",
			"--cert=/etc/tls/tls.crt", "/etc/tls/ca", "--other=/etc/tlsx", "--namespace=$(NS)", "--literal=$(UNSET)",
		},
		Env: []corev1.EnvVar{
			{Name: "NS", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}},
			{Name: "SSL_CERT_FILE", Value: "/etc/tls/ca/bundle.pem"},
		},
		VolumeMounts: []corev1.VolumeMount{{Name: "ca", MountPath: "/etc/tls/ca/"}, {Name: "tls", MountPath: "/etc/tls"}},
	})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(args).To(Equal([]string{
		"run", "--metrics-addr=127.0.0.1:12001", "--bind=127.0.0.1:12001", "--webhook-port=12002", "--qps=9443", "--health-addr=:1",
		"--cert=/pod/volumes/tls/tls.crt", "/pod/volumes/ca", "--other=/etc/tlsx", "--namespace=ns", "--literal=$(UNSET)",
	}))
	g.Expect(env).To(ContainElements("KUBECONFIG=/pod/kubeconfig", "NS=ns", "SSL_CERT_FILE=/pod/volumes/ca/bundle.pem"))
}

func TestVolumeFollowsItsSource(t *testing.T) {
	g := NewWithT(t)
	dir := t.TempDir()
	g.Expect(writeVolume(dir, files{"sub/a": "1", "b": "1"})).To(Succeed())
	g.Expect(writeVolume(dir, files{"sub/a": "2"})).To(Succeed())
	g.Expect(os.ReadFile(filepath.Join(dir, "sub/a"))).To(BeEquivalentTo("2"))
	g.Expect(filepath.Join(dir, "b")).NotTo(BeAnExistingFile())
}
