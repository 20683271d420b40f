package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// pruneRetired deletes what an earlier release installed and this one does not.
// Everything that is wanted must have been applied. A retired admission policy
// guards until its successor does, so this returns false, and deletes nothing,
// until the API server enforces the wanted ones.
func (r *reconciler) pruneRetired(ctx context.Context, inv *inventory, wanted []ref) (done bool, err error) {
	retired := func(e *entry) bool { return !isPolicyProbe(e) && !slices.ContainsFunc(wanted, e.same) }
	if slices.ContainsFunc(inv.Objects, func(e *entry) bool { return retired(e) && isPolicy(e) }) {
		if inForce, err := r.policiesInForce(ctx, inv); err != nil || !inForce {
			return false, err
		}
	}
	if err := r.prune(ctx, inv, retired); err != nil {
		return false, err
	}
	err = r.prune(ctx, inv, isPolicyProbe)
	return err == nil, err
}

// policiesInForce says whether the API server enforces the policies as the inventory records them.
func (r *reconciler) policiesInForce(ctx context.Context, inv *inventory) (bool, error) {
	var applied []string
	for _, e := range inv.Objects {
		if isPolicy(e) && !isPolicyProbe(e) {
			applied = append(applied, string(e.UID), e.Revision)
		}
	}
	probe := components.NewPolicyProbe(strings.Join(applied, " "))
	if _, err := r.record(ctx, inv, probe.Stage); err != nil {
		return false, err
	}
	if _, err := r.applyStage(ctx, inv, probe.Stage); err != nil {
		return false, err
	}
	switch err := r.client.Create(ctx, probe.Request, client.DryRunAll); {
	case err == nil:
		return false, nil
	case strings.Contains(err.Error(), probe.Refusal):
		return true, nil
	default:
		return false, fmt.Errorf("probing the admission policies: %w", err)
	}
}

func isPolicy(e *entry) bool { return strings.HasPrefix(e.Kind, "ValidatingAdmissionPolicy") }

func isPolicyProbe(e *entry) bool { return isPolicy(e) && e.Name == components.PolicyProbeName }

// prune deletes the chosen objects, last installed first, and forgets them. It never deletes a CRD.
func (r *reconciler) prune(ctx context.Context, inv *inventory, chosen func(*entry) bool) error {
	for i, e := range slices.Backward(inv.Objects) {
		if e.Kind == crdKind.Kind || !chosen(e) {
			continue
		}
		if err := r.deleteIfOurs(ctx, e); err != nil {
			return fmt.Errorf("deleting %s: %w", e.ref, err)
		}
		inv.Objects = slices.Delete(inv.Objects, i, i+1)
	}
	return nil
}

func (r *reconciler) deleteIfOurs(ctx context.Context, e *entry) error {
	live := metadataOf(e.gvk())
	if err := r.reader.Get(ctx, e.key(), live); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	} else if err != nil || !isOurs(live, e) {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Deleting", "object", e.String())
	live.SetGroupVersionKind(e.gvk())
	return client.IgnoreNotFound(r.client.Delete(ctx, live, client.Preconditions{UID: &live.UID}))
}

// isOurs says whether the operator installed an object: it has the label or, if
// someone removed that, the UID in its inventory entry, which may be nil.
func isOurs(live client.Object, e *entry) bool {
	return hasOurLabel(live) || e != nil && e.UID == live.GetUID()
}

func hasOurLabel(live client.Object) bool {
	return live.GetLabels()[components.ManagedByLabel] == components.ManagedBy
}
