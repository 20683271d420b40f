package upgrade_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

// watchStatus checks every state that the ClusterOperator passes through.
// stop returns the versions that were reported, in order.
func (c cluster) watchStatus(t *testing.T) (stop func() []string) {
	g, operator := NewWithT(t), &configv1.ClusterOperator{}
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Name: names.ClusterOperator}, operator)).To(Succeed())
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), operator.ResourceVersion, &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return c.Client.Watch(ctx, &configv1.ClusterOperatorList{}, &client.ListOptions{Raw: &options})
		},
	})
	g.Expect(err).NotTo(HaveOccurred())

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
				c.checkNoOlderOperand(t, now)
			}
		}
	})
	stop = sync.OnceValue(func() []string {
		watcher.Stop()
		running.Wait()
		return versions
	})
	t.Cleanup(func() { stop() })
	return stop
}

func version(operator *configv1.ClusterOperator) string {
	for _, v := range operator.Status.Versions {
		if v.Name == "operator" {
			return v.Version
		}
	}
	return ""
}

func (c cluster) pods(t *testing.T) []corev1.Pod {
	var pods corev1.PodList
	if err := c.Client.List(t.Context(), &pods, client.InNamespace(names.OperatorNamespace)); err != nil {
		t.Error(err)
	}
	return pods.Items
}

func (c cluster) checkNoOlderOperand(t *testing.T, reported string) {
	for _, pod := range c.pods(t) {
		container := pod.Spec.Containers[0]
		if _, tag, _ := strings.Cut(container.Image, ":"); container.Name != e2e.Operator && tag < reported && pod.Status.Phase == corev1.PodRunning {
			t.Errorf("%s was reported while %s still ran %s", reported, pod.Name, tag)
		}
	}
}

// keepsMachines returns a check that every VM, Node and template of now, and the migrated set's Cluster API
// MachineSet, is still as it is. The one change is that a Node loses core's taint for an older set.
func (c cluster) keepsMachines(t *testing.T) func() {
	templates := func() string {
		return c.OC(t, "get", "nutanixmachinetemplates", inMachines, "-o=jsonpath={.items[*].metadata['name','uid']}") +
			c.OC(t, "get", "machinesets.cluster.x-k8s.io", set, inMachines, "-o=jsonpath={.metadata.uid}")
	}
	before, templatesBefore := c.Snapshot(t), templates()
	return func() {
		g, after := NewWithT(t), c.Snapshot(t)
		for name, vm := range before.VMs {
			g.Expect(after.VMs).To(HaveKeyWithValue(name, vm))
			want := before.Nodes[name]
			want.Taints = nil
			for _, taint := range before.Nodes[name].Taints {
				if taint.Key != clusterv1.NodeOutdatedRevisionTaint.Key {
					want.Taints = append(want.Taints, taint)
				}
			}
			g.Expect(after.Nodes).To(HaveKeyWithValue(name, want))
		}
		g.Expect(templates()).To(Equal(templatesBefore))
	}
}

// staysGuarded tries, as dry runs, deletions that would cost machines, until
// the returned function is called. An admission policy must refuse each try.
func (c cluster) staysGuarded(t *testing.T) (stop func()) {
	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name}
	}
	// One policy has no parameter, and the others have one of each kind.
	guarded := []client.Object{&bridgev1.Handover{ObjectMeta: named(set)}, e2e.MachineSet(set, 0), &clusterv1.Cluster{ObjectMeta: named(c.Name)}}
	rounds := 0
	try := func() {
		rounds++
		for _, object := range guarded {
			err := c.Client.Delete(t.Context(), object.DeepCopyObject().(client.Object), client.DryRunAll)
			if err == nil || !strings.Contains(err.Error(), "ValidatingAdmissionPolicy 'capibridge-") {
				t.Errorf("No policy refused the deletion of the %T %s: %v", object, object.GetName(), err)
			}
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { wait.Until(try, 100*time.Millisecond, ctx.Done()) })
	return func() {
		cancel()
		running.Wait()
		try()
		t.Logf("Each guarded deletion was tried %d times", rounds)
	}
}
