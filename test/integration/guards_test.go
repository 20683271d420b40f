package integration_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/integration/standin"
	"github.com/capibridge/capibridge/test/sandbox"
)

// refused checks that a policy refuses a dry run, and gives the advice. It
// allows for the API server seeing a policy's parameters a moment late.
func (s set) refused(advice string, dryRun func() error) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("a write is refused with %q", advice), func() error {
		if err := dryRun(); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), advice) {
			return fmt.Errorf("the reply is %#v", fmt.Sprint(err))
		}
		return nil
	})
}

func dangerousWrites(t *testing.T, c *cluster) {
	s := newSet(t, c, "guarded", 1)
	machine := named(s.workers(1)[0])
	deleting := func(o client.Object, options ...client.DeleteOption) func() error {
		return func() error { return c.client.Delete(background, o, append(options, client.DryRunAll)...) }
	}
	patching := func(o client.Object, patch string) func() error {
		return func() error {
			return c.client.Patch(background, o, client.RawPatch(types.MergePatchType, []byte(patch)), client.DryRunAll)
		}
	}
	scaling := func(o client.Object) func() error {
		return func() error { return s.scaleObject(o, 4, client.DryRunAll) }
	}
	deployment, capiSet := &clusterv1.MachineDeployment{ObjectMeta: named(s.name)}, &clusterv1.MachineSet{ObjectMeta: named(s.name)}

	s.refused("oc capi migrate", patching(deployment, `{"metadata":{"annotations":{"cluster.x-k8s.io/paused":null}}}`))
	s.refused("oc scale machineset guarded", scaling(deployment))

	s.moveTo(toCAPI)
	s.refused("oc delete machinedeployment guarded", deleting(s.mapiSet()))
	s.refused("oc capi detach guarded", deleting(s.mapiSet()))
	s.refused("--cascade=orphan", deleting(deployment, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	s.refused("oc edit machineset guarded", patching(deployment, `{"spec":{"rollout":{"strategy":{"type":"RollingUpdate"}}}}`))
	s.refused("oc scale machinedeployment", scaling(capiSet))
	s.refused("oc scale machinedeployment", patching(capiSet, `{"spec":{"replicas":0}}`))
	s.refused("its MachineDeployment", deleting(capiSet))
	s.refused("oc edit machineset", patching(capiSet, `{"spec":{"deletion":{"order":"Oldest"}}}`))
	clone := get[clusterv1.MachineSet](s, s.name)
	clone.Name, clone.ResourceVersion, clone.Spec.Template.Labels[names.HandoverLabel] = "cloned", "", "cloned"
	clone.Labels[clusterv1.MachineDeploymentNameLabel], clone.Spec.Selector.MatchLabels[clusterv1.MachineDeploymentNameLabel] = "cloned", "cloned"
	s.refused("is a copy", func() error {
		return c.client.Create(background, clone, client.DryRunAll, client.FieldOwner("kubectl-create"))
	})
	s.refused("control-plane Machines stay", patching(s.mapiSet(), `{"spec":{"template":{"metadata":{"labels":{"`+names.MAPIRoleLabel+`":"master"}}}}}`))
	s.refused("delete its Machine", deleting(&infrav1.NutanixMachine{ObjectMeta: machine}))
	s.refused("oc capi rollback", patching(&mapiv1beta1.Machine{ObjectMeta: machine}, `{"metadata":{"labels":{"`+names.MAPIMachineSetLabel+`":null}}}`))
	s.refused("oc capi rollback", deleting(s.handover()))
	s.refused("oc capi rollback", patching(s.handover(), `{"spec":{"phase":"MachineAPI"}}`))
	s.refused("oc capi rollback", patching(&mapiv1beta1.Machine{ObjectMeta: machine}, `{"metadata":{"labels":{"`+names.MAPIClusterLabel+`":"other"}}}`))
	s.refused("running machines", deleting(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.MachineNamespace}}))
	s.refused("running machines", deleting(&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "machines.machine.openshift.io"}}))
	ours := named(sandbox.DefaultName)
	s.refused("undrained", deleting(&clusterv1.Cluster{ObjectMeta: ours}))
	s.refused("undrained", deleting(&infrav1.NutanixCluster{ObjectMeta: ours}))
	s.refused("undrained", deleting(&bridgev1.ExternalControlPlane{ObjectMeta: ours}))
}

func untrueEventsAreRefused(t *testing.T, c *cluster) {
	s, machineAPI := newSet(t, c, "eventful", 0), c.as(t, standin.MachineAPIUser, "system:masters")
	reporting := func(kind, name, reason, message string) func() error {
		return func() error {
			about := corev1.ObjectReference{Namespace: names.MachineNamespace, Kind: kind, Name: name}
			return machineAPI.Create(background, &corev1.Event{ObjectMeta: named(name + ".1"), InvolvedObject: about, Reason: reason, Message: message}, client.DryRunAll)
		}
	}
	skipped := func(machine string) func() error {
		return reporting("Machine", machine, "DrainSkipped", "Node drain skipped")
	}
	failed := func(causes ...string) func() error {
		return reporting("MachineSet", s.name, "ReconcileError", "failed to sync machines: "+strings.Join(causes, "; "))
	}
	s.must(skipped("eventful-x7k2p")())

	s.moveTo(toCAPI)
	s.refused("Cluster API drains", skipped("eventful-x7k2p"))
	s.must(skipped("eventful-b-x7k2p")())
	s.must(skipped("eventful-infra")())
	s.must(skipped("a")())

	m := newMachine(s.name+"-aaaaa", "worker")
	m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(s.mapiSet(), mapiSets)}
	fence := fmt.Sprint(machineAPI.Create(background, m, client.DryRunAll))
	s.refused("not recorded", failed(fence, fence))
	s.must(failed(fence, "etcdserver: request timed out")())
	s.must(failed(fence + ". failed to update machine set status: timeout")())
}

func theFenceOutlastsItsHandover(t *testing.T, c *cluster) {
	s := newSet(t, c, "unfenceable", 0)
	s.moveTo(toCAPI)
	resume := s.fail(sandbox.Operator, func(*http.Request) bool { return true })
	s.lose(s.name, handovers)
	m, machineAPI := newMachine(s.name+"-aaaaa", "worker"), c.as(t, standin.MachineAPIUser, "system:masters")
	m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(s.mapiSet(), mapiSets)}
	s.refused("capibridge-running-fence", func() error { return machineAPI.Create(background, m, client.DryRunAll) })
	resume()
	s.waitFor(toCAPI)
}
