package command

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/doctor"
)

func clusterForDoctor(t *testing.T) *cluster {
	c := newCluster(t)
	c.addSet("worker")
	c.create(&bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: names.Config}, Status: bridgev1.CAPIBridgeStatus{
		Version: "0.7.0", Conditions: []metav1.Condition{{Type: bridgev1.AvailableCondition, Status: "True", Reason: bridgev1.AsExpectedReason}},
	}})
	return c
}

func TestDoctorExitsWithOneOnlyForAProblem(t *testing.T) {
	c := clusterForDoctor(t)
	c.Expect(c.run("doctor")).To(WithTransform(func(r result) []any { return []any{r.code, r.err, strings.HasSuffix(r.out, "No problems found.\n")} }, HaveExactElements(0, "", true)))

	edit(c, "worker-0", func(m *mapiv1beta1.Machine) {
		m.Status.Phase, m.Status.ErrorMessage = new(mapiv1beta1.PhaseFailed), new("gone\x1b[2J")
	})
	got := c.run("doctor")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(got.err).To(Equal("error: found 1 problem\n"))
	c.Expect(got.out).To(And(HavePrefix("PROBLEM MachineFailed: machine/worker-0\n"), ContainSubstring(`gone\u001b[2J`), Not(ContainSubstring("No problems"))))

	var report doctor.Report
	got = c.run("doctor", "-o", "json")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(json.Unmarshal([]byte(got.out), &report)).To(Succeed())
	c.Expect(report.Problems).To(ConsistOf(HaveField("Commands", ConsistOf("oc delete machine.machine.openshift.io/worker-0 -n openshift-machine-api"))))
	c.Expect(c.writes).To(BeZero())

	for _, args := range [][]string{{"worker"}, {"--bundle="}, {"--bundle", "-"}, {"-o", "wide"}} {
		c.Expect(c.run(append([]string{"doctor"}, args...)...).code).To(Equal(exitUsage), "%q", args)
	}
}

// planted has a secret in each place where clusters are known to hold one.
const planted = `
{apiVersion: v1, kind: Secret, metadata: {name: nutanix-credentials, namespace: openshift-machine-api}, stringData: {credentials: planted}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: openshift-machine-api}, data: {a: planted}}
---
apiVersion: config.openshift.io/v1
kind: Proxy
metadata: {name: cluster}
spec: {httpProxy: "http://admin:planted@proxy.example:3128", httpsProxy: "admin:planted@proxy.example:3128"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: extra, namespace: openshift-capibridge}
spec: {template: {spec: {containers: [{name: a, args: [--password, planted, --token=planted], env: [{name: ANYTHING, value: planted}]}]}}}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: pasted
  namespace: openshift-machine-api
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"a": "planted"}', example.com/notes: planted}
spec:
  template:
    spec:
      metadata: {annotations: {example.com/login: planted}}
      providerSpec: {value: {userData: planted, credentials: {user: planted}, userDataSecret: {name: worker-user-data}}}
---
apiVersion: capibridge.openshift.io/v1alpha1
kind: Handover
metadata: {name: other, namespace: openshift-machine-api}
spec: {template: '{"metadata": {"annotations": {"a": "planted"}}}', previousProviderSpec: '{"password": "planted"}'}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: other, namespace: openshift-machine-api}
spec: {replicas: 0, template: {metadata: {annotations: {capibridge.openshift.io/node-annotations: '{"a": "planted"}'}}}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: NutanixCluster
metadata: {name: prod, namespace: openshift-machine-api}
spec:
  prismCentral: {address: prism.example, additionalTrustBundle: {kind: String, data: planted}}
  createIfMissing: {images: [{name: a, url: "https://images.example/planted/rhcos.qcow2?token=planted"}]}
status: {conditions: [{type: PrismCentralAvailable, status: "False", reason: Unreachable, message: "proxy http://admin:planted@proxy.example refused"}]}
---
{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: csr-1}, spec: {extra: {scopes: [planted]}}}
---
{apiVersion: v1, kind: Event, metadata: {name: e, namespace: openshift-machine-api}, reason: VMDiffers, message: "downloading https://images.example/a?sig=planted"}
`

// logServer stands for the API server, which serves the operator's log and refuses the others. It returns a kubeconfig.
func logServer(t *testing.T, log string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/namespaces/openshift-capibridge/pods/capibridge-operator/log" || r.URL.Query().Get("container") != "manager" {
			http.Error(w, "not for you", http.StatusForbidden)
			return
		}
		_, _ = io.WriteString(w, "previous="+r.URL.Query().Get("previous")+"\n"+log)
	}))
	t.Cleanup(server.Close)
	return write(t, filepath.Join(t.TempDir(), "kubeconfig"), `{apiVersion: v1, kind: Config, current-context: c,
  clusters: [{name: c, cluster: {server: "`+server.URL+`"}}], users: [{name: u, user: {token: planted}}], contexts: [{name: c, context: {cluster: c, user: u}}]}`)
}

func unpackBundle(g Gomega, path string) map[string]string {
	file, err := os.Open(path)
	g.Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	g.Expect(err).NotTo(HaveOccurred())
	for files, archive := map[string]string{}, tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		g.Expect(err).NotTo(HaveOccurred())
		data, err := io.ReadAll(archive)
		g.Expect(err).NotTo(HaveOccurred())
		files[strings.TrimPrefix(header.Name, "capibridge-doctor/")] = string(data)
	}
}

func TestABundleHasWhatAReportNeedsAndNoSecret(t *testing.T) {
	c, dir := clusterForDoctor(t), t.TempDir()
	for document := range strings.SplitSeq(planted, "---") {
		object := &unstructured.Unstructured{}
		c.Expect(yaml.Unmarshal([]byte(document), object)).To(Succeed())
		c.create(object)
	}
	pod := &corev1.Pod{ObjectMeta: inOperatorNamespace(operatorName), Status: runningSince(0)}
	pod.Status.ContainerStatuses[0].Name, pod.Status.ContainerStatuses[0].RestartCount = "manager", 1
	c.replace(pod)
	path := filepath.Join(dir, "report.tar.gz")
	args := []string{"doctor", "--bundle", path, "--kubeconfig", logServer(t, "Starting\x1b[2J\nAuthorization: Bearer planted\n    client-key-data: planted\nStopping\n")}

	got := c.run(args...)
	c.Expect(got.code).To(Equal(exitFailed), "Prism is unreachable")
	c.Expect(got.err).To(ContainSubstring("Wrote " + path))
	c.Expect(got.out).NotTo(ContainSubstring("planted"))
	c.Expect(os.Stat(path)).To(HaveField("Mode()", os.FileMode(0o600)))
	files := unpackBundle(c, path)
	for name, text := range files {
		c.Expect(text).NotTo(Or(ContainSubstring("planted"), ContainSubstring("\x1b")), name)
	}
	for name, want := range map[string]string{
		"findings.json": `"code": "Unreachable"`, "findings.txt": "PROBLEM Unreachable", "versions.yaml": "operatorVersion: 0.7.0",
		"unread.txt": "logs/cluster-api-core/", "logs/capibridge-operator/manager.log": "Stopping", "logs/capibridge-operator/manager.previous.log": "previous=true",
		"cluster/nodes.yaml": "nutanix://vm-worker-0", "cluster/proxies.config.openshift.io.yaml": "REDACTED@proxy.example:3128",
		"cluster/certificatesigningrequests.certificates.k8s.io.yaml":                "csr-1",
		"openshift-capibridge/deployments.apps.yaml":                                 "ANYTHING",
		"openshift-machine-api/events.yaml":                                          "images.example",
		"openshift-machine-api/machinesets.machine.openshift.io.yaml":                "name: worker-user-data",
		"openshift-machine-api/machinedeployments.cluster.x-k8s.io.yaml":             "node-annotations",
		"openshift-machine-api/handovers.capibridge.openshift.io.yaml":               "previousProviderSpec",
		"openshift-machine-api/nutanixclusters.infrastructure.cluster.x-k8s.io.yaml": "prism.example",
	} {
		c.Expect(files[name]).To(ContainSubstring(want), name)
	}

	before := read(t, path)
	c.Expect(c.run(args...).err).To(ContainSubstring(path + ": exists already"))
	c.Expect(read(t, path)).To(Equal(before))
	args[2] = filepath.Join(dir, "missing", "report.tar.gz")
	c.Expect(c.run(args...).err).To(ContainSubstring(args[2] + ": cannot write the bundle"))
	c.Expect(os.ReadDir(dir)).To(HaveLen(1))
}
