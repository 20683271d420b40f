package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/operator/internal/alerting"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// remove uninstalls everything but the CRDs, or sets s.removalRefusal. It needs no
// operand to work, since a broken one may be the reason for it.
func (r *reconciler) remove(ctx context.Context, s *scope, inv *inventory) (err error) {
	if s.conflict != nil && len(inv.Objects) == 0 {
		r.Machines.Stop()
		s.removed = true
		return nil
	}
	if s.removalRefusal, err = r.inUse(ctx); s.removalRefusal != "" || err != nil {
		return err
	}
	// A handover may have begun while the bridge was stopping.
	r.Machines.Stop()
	if s.removalRefusal, err = r.inUse(ctx); s.removalRefusal != "" || err != nil {
		return err
	}
	if err := r.plurals.Withdraw(ctx); err != nil {
		return err
	}
	r.alertCheckedAt = time.Time{}
	if err := alerting.RemoveOperatorDown(ctx, r.client); err != nil {
		return err
	}
	if len(inv.Objects) == 0 {
		s.removed = true
		return nil
	}

	s.removing, s.pollSoon = true, true
	if err := r.prune(ctx, inv, runsOrCallsPods); err != nil {
		return err
	}
	// A pod needs its rights until it has stopped, if only to give up its lease.
	for _, workload := range append([]string{names.PluralNamesServer}, components.Operands...) {
		if pods, err := r.pods(ctx, workload); err != nil {
			return err
		} else if len(pods) > 0 {
			s.stoppingPod = pods[0].Name
			return nil
		}
	}
	if err := r.prune(ctx, inv, func(e *entry) bool { return !isPolicy(e) }); err != nil {
		return err
	}
	if err := r.detachCRDsFromWebhook(ctx, s, inv); err != nil {
		return err
	}
	if inv.Version != "" {
		if err := r.removeCluster(ctx, s); err != nil {
			return err
		}
	}
	if err := r.prune(ctx, inv, isPolicy); err != nil {
		return err
	}
	inv.Version, inv.Objects = "", nil
	s.removing, s.pollSoon, s.removed = false, false, true
	return nil
}

func runsOrCallsPods(e *entry) bool {
	return e.Kind == "Deployment" || strings.HasSuffix(e.Kind, "WebhookConfiguration")
}

// machineKinds are those whose objects, beside Handovers, can stand in the way of a removal.
var machineKinds = []schema.GroupVersionKind{
	clusterv1.GroupVersion.WithKind("MachineDeployment"),
	clusterv1.GroupVersion.WithKind("MachineSet"),
	clusterv1.GroupVersion.WithKind("Machine"),
	infrav1.GroupVersion.WithKind("NutanixMachine"),
}

// inUse names what Cluster API controls, and says how to release it.
func (r *reconciler) inUse(ctx context.Context) (string, error) {
	handovers := &bridgev1.HandoverList{}
	if err := r.reader.List(ctx, handovers, client.InNamespace(names.MachineNamespace)); ignoreAbsent(err) != nil {
		return "", err
	}
	var used []string
	// A pool has a Handover too, and its objects have the same label as the preview of a set that is not migrated.
	previewed := map[string]bool{}
	for _, h := range handovers.Items {
		switch {
		case h.Spec.Standalone:
		case h.Spec.Phase.Authority() == bridgev1.AuthorityMachineAPI:
			previewed[h.Name] = true
		default:
			used = append(used, subjectName(h))
		}
	}
	if len(used) > 0 {
		return "Cluster API controls " + summary.Join(used, ", ") + ": run oc capi rollback --all", nil
	}
	for _, kind := range machineKinds {
		objects, err := r.listMetadata(ctx, kind)
		if err != nil {
			return "", err
		}
		for _, object := range objects {
			if mayHaveVM := strings.HasSuffix(kind.Kind, "Machine"); mayHaveVM || !previewed[object.Labels[names.HandoverLabel]] {
				used = append(used, strings.ToLower(kind.GroupKind().String())+"/"+object.Name)
			}
		}
		if len(used) > 0 {
			return "Cluster API has " + summary.Join(used, ", ") + ", which nothing else would look after: " +
				"run oc capi attach --all, which keeps a pool's VMs. What cannot be attached must be deleted, which deletes its VMs", nil
		}
	}
	return "", nil
}

func (r *reconciler) listMetadata(ctx context.Context, kind schema.GroupVersionKind, options ...client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	objects := &metav1.PartialObjectMetadataList{}
	objects.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := r.reader.List(ctx, objects, append(options, client.InNamespace(names.MachineNamespace))...)
	return objects.Items, ignoreAbsent(err)
}

// detachCRDsFromWebhook leaves alone those that another Cluster API has taken over.
func (r *reconciler) detachCRDsFromWebhook(ctx context.Context, s *scope, inv *inventory) error {
	installed := components.UninstalledCRDs()
	installed.Components = slices.DeleteFunc(slices.Clone(installed.Components), func(c components.Component) bool {
		e := inv.find(refOf(c.Object))
		return e == nil || e.UID == "" || s.conflict != nil && s.ownCRDs[e.Name] == nil
	})
	_, err := r.applyStage(ctx, inv, installed)
	return err
}

// removeCluster deletes what the machine controllers made. There is no Machine
// and no operand by now, so dropping finalizers can touch no VM.
func (r *reconciler) removeCluster(ctx context.Context, s *scope) error {
	bridged := client.HasLabels{names.HandoverLabel}
	ours := client.MatchingLabels{components.ManagedByLabel: components.ManagedBy}
	for _, made := range []struct {
		kind     schema.GroupVersionKind
		selector client.ListOption
	}{
		{clusterv1.GroupVersion.WithKind("MachineHealthCheck"), client.HasLabels{names.HealthCheckLabel}},
		{clusterv1.GroupVersion.WithKind("MachineSet"), bridged},
		{clusterv1.GroupVersion.WithKind("MachineDeployment"), bridged},
		{infrav1.GroupVersion.WithKind(infrav1.NutanixPreflightKind), bridged},
		{infrav1.GroupVersion.WithKind(infrav1.NutanixMachineTemplateKind), bridged},
		{bridgev1.GroupVersion.WithKind("Handover"), client.HasLabels{}},
		{clusterv1.GroupVersion.WithKind("Cluster"), ours},
		{infrav1.GroupVersion.WithKind(infrav1.NutanixClusterKind), ours},
		{infrav1.GroupVersion.WithKind(infrav1.NutanixFailureDomainKind), ours},
		{bridgev1.GroupVersion.WithKind(bridgev1.ExternalControlPlaneKind), ours},
		{corev1.SchemeGroupVersion.WithKind("Secret"), ours},
	} {
		objects, err := r.listMetadata(ctx, made.kind, made.selector)
		if err != nil {
			return err
		}
		for _, object := range objects {
			if err := r.forceDelete(ctx, made.kind, &object); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("deleting %s %s: %w", made.kind.Kind, object.Name, err)
			}
		}
	}
	if !s.machineAPI {
		return nil
	}
	return r.removeSynchronizedConditions(ctx)
}

// removeSynchronizedConditions takes the bridge's conditions off each MachineSet, where they would go stale.
func (r *reconciler) removeSynchronizedConditions(ctx context.Context) error {
	sets := &mapiv1beta1.MachineSetList{}
	if err := r.reader.List(ctx, sets, client.InNamespace(names.MachineNamespace)); err != nil {
		return err
	}
	for _, set := range sets.Items {
		before := set.DeepCopy()
		set.Status.Conditions = slices.DeleteFunc(set.Status.Conditions, func(c mapiv1beta1.Condition) bool {
			return c.Type == bridgev1.SynchronizedCondition || c.Type == bridgev1.ClusterAPICondition
		})
		if len(set.Status.Conditions) == len(before.Status.Conditions) {
			continue
		}
		if err := r.client.Status().Patch(ctx, &set, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) forceDelete(ctx context.Context, kind schema.GroupVersionKind, object *metav1.PartialObjectMetadata) error {
	object.SetGroupVersionKind(kind)
	if err := r.client.Delete(ctx, object); err != nil || len(object.Finalizers) == 0 {
		return err
	}
	return r.client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
}
