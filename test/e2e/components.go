package e2e

import (
	"net/http"
	"os"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/serviceca"
)

// Stop sends SIGKILL to a component, frees its leader lease, and keeps it down until Resume.
func (c *Cluster) Stop(t testing.TB, component string) {
	t.Helper()
	must(t, c.StopComponent(t.Context(), component))
}

// Resume undoes Stop, and waits until the component is ready.
func (c *Cluster) Resume(t testing.TB, component string) {
	t.Helper()
	must(t, c.ResumeComponent(component))
	c.WaitForComponent(t, component)
}

// Kill is a crash: Stop, then a restart at once. It does not wait.
func (c *Cluster) Kill(t testing.TB, component string) {
	t.Helper()
	c.Stop(t, component)
	must(t, c.ResumeComponent(component))
}

// WaitForComponent waits until a component passes its readiness probe.
func (c *Cluster) WaitForComponent(t testing.TB, component string) {
	t.Helper()
	c.Eventually(t, component+" is ready", func() error { return c.ComponentReady(t.Context(), component) })
}

// Logs returns all that a component has logged, over all its runs.
func (c *Cluster) Logs(t testing.TB, component string) string {
	t.Helper()
	data, err := os.ReadFile(c.LogFile(component))
	must(t, err)
	return string(data)
}

// Metrics returns a component's metrics, in Prometheus's text format.
func (c *Cluster) Metrics(t testing.TB, component string) (text string) {
	t.Helper()
	c.Eventually(t, component+" serves metrics", func() (err error) {
		text, err = c.Sandbox.Metrics(t.Context(), component)
		return err
	})
	return text
}

// Writes returns every write that the API server has accepted, from anyone, oldest first.
func (c *Cluster) Writes(t testing.TB) (writes []sandbox.APIRequest) {
	t.Helper()
	requests, err := c.APIRequests()
	must(t, err)
	for _, request := range requests {
		if request.IsWrite() && request.Code < http.StatusMultipleChoices {
			writes = append(writes, request)
		}
	}
	return writes
}

// OnOperatorWrite is the sandbox's, for the rest of a test. It needs the option Intercept.
func (c *Cluster) OnOperatorWrite(t testing.TB, hook func(sandbox.Write) (kill bool)) {
	t.Helper()
	must(t, c.Sandbox.OnOperatorWrite(hook))
	t.Cleanup(func() { must(t, c.Sandbox.OnOperatorWrite(nil)) })
}

// HoldWatch is the sandbox's, until release is called or the test ends. It needs the option Intercept.
func (c *Cluster) HoldWatch(t testing.TB, component string, resource schema.GroupResource) (release func()) {
	t.Helper()
	release, err := c.Sandbox.HoldWatch(component, resource)
	must(t, err)
	t.Cleanup(release)
	return release
}

// Install installs or upgrades capibridge, from the bundle if the cluster
// started so and otherwise from the payload. It does not wait.
func (c *Cluster) Install(t testing.TB, release sandbox.Release) {
	t.Helper()
	must(t, c.InstallRelease(t.Context(), c.delivery, release))
}

// WaitForOperator waits until the ClusterOperator is Available at a version. With "", any will do.
func (c *Cluster) WaitForOperator(t testing.TB, version string) {
	t.Helper()
	c.Eventually(t, "the operator is Available "+version, func() error { return c.OperatorAvailable(t.Context(), version) })
}

// RotateServiceCerts has service-ca issue every Service a new certificate. It does not wait.
func (c *Cluster) RotateServiceCerts(t testing.TB) {
	t.Helper()
	var secrets corev1.SecretList
	must(t, c.Client.List(t.Context(), &secrets))
	for i := range secrets.Items {
		if secret := &secrets.Items[i]; secret.Annotations[serviceca.OriginAnnotation] != "" {
			must(t, client.IgnoreNotFound(c.Client.Delete(t.Context(), secret)))
		}
	}
}

// AddWorkload creates sandbox.Workload, and waits for its pods.
func (c *Cluster) AddWorkload(t testing.TB, name string, replicas int32, nodeSelector map[string]string) *appsv1.Deployment {
	t.Helper()
	deployment := sandbox.Workload(name, replicas, nodeSelector)
	must(t, c.Client.Create(t.Context(), deployment))
	c.Eventually(t, name+" is available", func() error { return c.DeploymentAvailable(t.Context(), deployment) })
	return deployment
}
