// Package upgrade_test upgrades a cluster from an older commit to the working tree.
package upgrade_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

const inMachines = "--namespace=" + names.MachineNamespace

func TestUpgrade(t *testing.T) {
	c := e2e.Start(t, e2e.Options{
		Release:     oldRelease(t, "4.22.0"),
		MachineSets: []*mapiv1beta1.MachineSet{e2e.MachineSet("worker", 2)},
		Intercept:   true,
	})
	c.OC(t, "wait", "handover/worker", inMachines, "--for=condition=Migratable", "--timeout="+c.Timeout.String())
	c.OC(t, "capi", "migrate", "worker")
	w := observe(t, c)
	scale := func(t *testing.T, replicas int) {
		c.OC(t, "scale", "machineset", "worker", inMachines, fmt.Sprint("--replicas=", replicas))
	}

	_ = t.Run("while the set scales", func(t *testing.T) {
		defer w.keepsMachines(t)()
		scale(t, 3)
		c.Install(t, sandbox.Release{Version: "4.22.1"})
		scale(t, 4)
		c.WaitForOperator(t, "4.22.1")
		c.WaitForWorkers(t, "worker", 4)
		NewWithT(t).Expect(c.Prism.VMs()).To(HaveLen(4))
	}) && t.Run("to an operand that never becomes ready", func(t *testing.T) {
		defer w.keepsMachines(t)()
		c.Install(t, brokenRelease(t, "4.22.2"))
		c.Eventually(t, "the new provider has crashed", func() error {
			if !slices.ContainsFunc(w.pods(t), func(pod corev1.Pod) bool {
				return strings.HasSuffix(pod.Spec.Containers[0].Image, ":4.22.2") && pod.Spec.Containers[0].Name == e2e.Provider &&
					len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount > 0
			}) {
				return fmt.Errorf("it has not")
			}
			return nil
		})
		scale(t, 5)
		c.WaitForWorkers(t, "worker", 5)
		g := NewWithT(t)
		g.Expect(c.OperatorAvailable(t.Context(), "4.22.1")).To(Succeed())
		g.Expect(c.OC(t, "get", "clusteroperator", "capibridge", `-o=jsonpath={.status.conditions[?(@.type=="Progressing")].message}`)).
			To(ContainSubstring("Upgrading to 4.22.2: waiting for the provider"))
	}) && t.Run("with the operator killed at each step", func(t *testing.T) {
		defer w.keepsMachines(t)()
		var interrupted sync.Map
		c.OnOperatorWrite(t, func(write sandbox.Write) bool {
			_, again := interrupted.LoadOrStore(write.Path, true)
			return !again && !strings.Contains(write.Path, "/namespaces/"+names.MachineNamespace+"/")
		})
		c.Install(t, sandbox.Release{Version: "4.22.3"})
		c.WaitForOperator(t, "4.22.3")
		var steps []string
		for path := range interrupted.Range {
			steps = append(steps, path.(string))
		}
		NewWithT(t).Expect(steps).To(ContainElements(HaveSuffix("/deployments/"+e2e.Core), HaveSuffix("/deployments/"+e2e.Provider), HaveSuffix("/capibridge-inventory")))
		scale(t, 6)
		c.WaitForWorkers(t, "worker", 6)
	})
	NewWithT(t).Expect(w.stop()).To(Equal([]string{"4.22.0", "4.22.1", "4.22.3"}), "the versions that were ever reported")
}

// observer checks every state that the ClusterOperator passes through.
type observer struct {
	*e2e.Cluster
	// stop returns the versions that were reported, in order.
	stop func() []string
}

func observe(t *testing.T, c *e2e.Cluster) *observer {
	g, operator := NewWithT(t), &configv1.ClusterOperator{}
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Name: names.ClusterOperator}, operator)).To(Succeed())
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), operator.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Client.Watch(ctx, &configv1.ClusterOperatorList{}, &client.ListOptions{Raw: &options})
		},
	})
	g.Expect(err).NotTo(HaveOccurred())

	o := &observer{Cluster: c}
	versions := []string{version(operator)}
	var running sync.WaitGroup
	running.Go(func() {
		for event := range watcher.ResultChan() {
			operator, ok := event.Object.(*configv1.ClusterOperator)
			if !ok || operator.Name != names.ClusterOperator {
				continue
			}
			for _, c := range operator.Status.Conditions {
				if c.Type == configv1.OperatorAvailable && c.Status != configv1.ConditionTrue || c.Type == configv1.OperatorDegraded && c.Status != configv1.ConditionFalse {
					t.Errorf("%s became %s: %s", c.Type, c.Status, c.Message)
				}
			}
			if now := version(operator); now != versions[len(versions)-1] {
				versions = append(versions, now)
				o.checkNoOlderOperand(t, now)
			}
		}
	})
	o.stop = sync.OnceValue(func() []string {
		watcher.Stop()
		running.Wait()
		return versions
	})
	t.Cleanup(func() { o.stop() })
	return o
}

func version(operator *configv1.ClusterOperator) string {
	for _, v := range operator.Status.Versions {
		if v.Name == "operator" {
			return v.Version
		}
	}
	return ""
}

func (o *observer) pods(t *testing.T) []corev1.Pod {
	var pods corev1.PodList
	if err := o.Client.List(t.Context(), &pods, client.InNamespace(names.OperatorNamespace)); err != nil {
		t.Error(err)
	}
	return pods.Items
}

func (o *observer) checkNoOlderOperand(t *testing.T, reported string) {
	for _, pod := range o.pods(t) {
		container := pod.Spec.Containers[0]
		if _, tag, _ := strings.Cut(container.Image, ":"); container.Name != e2e.Operator && tag < reported && pod.Status.Phase == corev1.PodRunning {
			t.Errorf("%s was reported while %s still ran %s", reported, pod.Name, tag)
		}
	}
}

// keepsMachines returns a check that every VM, Node and template of now is still as it is.
func (o *observer) keepsMachines(t *testing.T) func() {
	templates := func() string {
		return o.OC(t, "get", "nutanixmachinetemplates,machinesets.cluster.x-k8s.io", inMachines, "-o=jsonpath={.items[*].metadata['name','uid']}")
	}
	before, templatesBefore := o.Snapshot(t), templates()
	return func() {
		g, after := NewWithT(t), o.Snapshot(t)
		for name, vm := range before.VMs {
			g.Expect(after.VMs).To(HaveKeyWithValue(name, vm))
			g.Expect(after.Nodes).To(HaveKeyWithValue(name, before.Nodes[name]))
		}
		g.Expect(templates()).To(Equal(templatesBefore))
	}
}
