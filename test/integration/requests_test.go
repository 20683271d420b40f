package integration_test

import (
	"net/http"
	"slices"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox"
)

func badRequests(t *testing.T, c *cluster) {
	s := set{t, c, "bad"}
	creating := func(o client.Object) func() error {
		return func() error { return c.client.Create(background, o.DeepCopyObject().(client.Object), client.DryRunAll) }
	}
	refusedSet := func(advice string, change func(*mapiv1beta1.MachineSet)) {
		t.Helper()
		ms := sandbox.MachineSet(sandbox.DefaultName, s.name, 0)
		ms.Annotations = map[string]string{}
		change(ms)
		s.refused(advice, creating(ms))
	}
	refusedPool := func(advice string, change func(*clusterv1.MachineDeployment)) {
		t.Helper()
		d := poolManifests(t, s.name, 0).Deployment
		d.Annotations = map[string]string{}
		change(d)
		s.refused(advice, creating(d))
	}
	for _, value := range []string{"machineapi", ""} {
		refusedSet("must be ClusterAPI or MachineAPI", func(ms *mapiv1beta1.MachineSet) { ms.Annotations[names.AuthoritativeAPIAnnotation] = value })
	}
	refusedSet("must be true or force", func(ms *mapiv1beta1.MachineSet) { ms.Annotations[names.DetachAnnotation] = "yes" })
	refusedSet("put it on the MachineDeployment", func(ms *mapiv1beta1.MachineSet) { ms.Annotations[names.MachineSetAnnotation] = "false" })
	if c.featureSet != configv1.Default {
		refusedSet("set that field to MachineAPI too", func(ms *mapiv1beta1.MachineSet) {
			ms.Annotations[names.AuthoritativeAPIAnnotation], ms.Spec.AuthoritativeAPI = string(toMAPI), mapiv1beta1.MachineAuthorityClusterAPI
		})
		refusedSet("neither API", func(ms *mapiv1beta1.MachineSet) {
			ms.Spec.Template.Spec.AuthoritativeAPI = mapiv1beta1.MachineAuthorityClusterAPI
		})
	}
	refusedPool("must be true or false", func(d *clusterv1.MachineDeployment) { d.Annotations[names.MachineSetAnnotation] = "True" })
	refusedPool("put it on the MachineSet", func(d *clusterv1.MachineDeployment) { d.Annotations[names.AuthoritativeAPIAnnotation] = string(toMAPI) })
	refusedPool("only with spec.rollout.strategy.type OnDelete", func(d *clusterv1.MachineDeployment) {
		d.Annotations[names.MachineSetAnnotation], d.Spec.Rollout.Strategy.Type = "true", clusterv1.RollingUpdateMachineDeploymentStrategyType
	})
	refusedPool("spec.rollout.after replaces nothing", func(d *clusterv1.MachineDeployment) { d.Spec.Rollout.After = metav1.Now() })
	refusedPool("which is "+sandbox.DefaultName, func(d *clusterv1.MachineDeployment) { d.Spec.ClusterName = "other" })
	refusedPool("belongs in "+names.MachineNamespace, func(d *clusterv1.MachineDeployment) { d.Namespace = metav1.NamespaceDefault })
}

// Behind the fence, a set could not scale for as long as the deletion was held.
func aMigrationWaitsForAHeldDeletion(t *testing.T, c *cluster) {
	s := newSet(t, c, "unfenced", 1)
	first := s.workers(1)[0]
	setHooks := func(hooks ...mapiv1beta1.LifecycleHook) {
		update(s, first, func(m *mapiv1beta1.Machine) { m.Spec.LifecycleHooks.PreDrain = hooks })
	}
	setHooks(mapiv1beta1.LifecycleHook{Name: "Hold", Owner: "test"})
	s.must(c.client.Delete(background, &mapiv1beta1.Machine{ObjectMeta: named(first)}))
	s.eventually("the operator has seen that", func() error {
		return is("reason", reason(s.handover(), bridgev1.MigratableCondition), bridgev1.ChecksPendingReason)
	})
	s.askByAnnotation(toCAPI)
	s.eventually("the request waits", func() error {
		return is("reason", reason(s.handover(), bridgev1.ProgressingCondition), bridgev1.ChecksPendingReason)
	})
	s.scale(2)
	s.eventually("the Machine API still scales the set", func() error { return is("VMs", len(s.vms()), 3) })
	hasMoved := func(want corev1.ConditionStatus) func() error {
		return func() error {
			return is("the condition ClusterAPI", slices.ContainsFunc(s.mapiSet().Status.Conditions, func(c mapiv1beta1.Condition) bool {
				return c.Type == bridgev1.ClusterAPICondition && c.Status == want
			}), true)
		}
	}
	s.eventually("the set says where it is", hasMoved(corev1.ConditionFalse))
	setHooks()
	s.eventually("the set says where it is", hasMoved(corev1.ConditionTrue))
}

// The field defaults to MachineAPI, so only the status shows that it came back with another value.
func rollBackByFieldBeforeARestoreIsSeen(t *testing.T, c *cluster) {
	s := newSet(t, c, "unseen", 1)
	s.moveTo(toCAPI)
	s.untouchedBy(func() {
		from := s.lose(s.name, dependentsFirst...)
		resume := s.fail(sandbox.Operator, func(*http.Request) bool { return true })
		s.restore(from, twins, mapiSets)
		s.eventually("the Machine API has seen the set", func() error {
			return is("authority", s.mapiSet().Status.AuthoritativeAPI, mapiv1beta1.MachineAuthorityClusterAPI)
		})
		s.ask(toMAPI)
		resume()
		s.waitFor(toMAPI)
	})
}
