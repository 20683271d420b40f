package core

import (
	"context"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// statusClient has the Machine controller store a status in one write. Upstream patches the conditions, then
// the spec, then the rest of the status, and goes on if one fails. So it already copes with a status that
// was stored without its spec, and nothing depends on the conditions being stored alone.
type statusClient struct {
	client.Client
	guard *guard
}

// statusProgress is how far one reconcile has got with its Machine's status.
type statusProgress struct {
	// sent is the controller's copy of the status, as it was shown or at the last write.
	sent *clusterv1.MachineStatus
	// wrote means that there was such a write.
	wrote bool
}

func (c statusClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, o, options...)
	machine, ok := o.(*clusterv1.Machine)
	if err != nil || !ok || c.guard.state(ctx).reconciled != o {
		return err
	}
	// Upstream spends a reconcile and a write on saying that a new Machine is not paused. It is stored with the other conditions.
	if !conditions.Has(machine, clusterv1.PausedCondition) && !annotations.HasPaused(machine) {
		conditions.Set(machine, metav1.Condition{Type: clusterv1.PausedCondition, Status: metav1.ConditionFalse, Reason: clusterv1.NotPausedReason})
	}
	c.guard.state(ctx).status.sent = machine.Status.DeepCopy()
	return nil
}

func (c statusClient) Status() client.SubResourceWriter {
	return statusPatcher{c.Client.Status(), c.patchStatus}
}

func (c statusClient) patchStatus(ctx context.Context, o client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
	state := c.guard.state(ctx)
	machine, _ := state.reconciled.(*clusterv1.Machine)
	target, ok := o.(*clusterv1.Machine)
	progress := &state.status
	if !ok || progress.sent == nil || target.Name != machine.Name || patch.Type() != types.MergePatchType {
		return c.Client.Status().Patch(ctx, o, patch, options...)
	}
	if progress.wrote && equality.Semantic.DeepEqual(progress.sent, &machine.Status) || isFleeting(&clusterv1.Machine{ObjectMeta: machine.ObjectMeta, Status: *progress.sent}, machine) {
		return nil
	}
	if paused := conditions.Get(machine, clusterv1.PausedCondition); paused != nil && !conditions.Has(target, clusterv1.PausedCondition) {
		conditions.Set(target, *paused)
	}
	data, err := patch.Data(target)
	if err == nil {
		data, err = withTheRest(data, progress.sent, &machine.Status)
	}
	if err != nil {
		return err
	}
	if err := c.Client.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, data), options...); err != nil {
		return err
	}
	progress.sent, progress.wrote = machine.Status.DeepCopy(), true
	return nil
}

// withTheRest adds to a patch what has changed in a status, but for the conditions, which upstream merges with other controllers'.
func withTheRest(patch []byte, before, after *clusterv1.MachineStatus) ([]byte, error) {
	rest := func(status clusterv1.MachineStatus) *clusterv1.Machine {
		// With no conditions at all, an empty status would be left out, and so be patched as null.
		status.Conditions, status.Deprecated = []metav1.Condition{{}}, nil
		return &clusterv1.Machine{Status: status}
	}
	changes, err := client.MergeFrom(rest(*before)).Data(rest(*after))
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergeMergePatches(patch, changes)
}
