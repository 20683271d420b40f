// Package templates looks after pools' NutanixMachineTemplates. It records
// the one that a pool can go back to, and deletes those that nothing needs.
package templates

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/members"
)

// recheck covers a Node's becoming Ready, which is not watched.
const recheck = 30 * time.Second

var inNamespace = client.InNamespace(names.MachineNamespace)

// Grants returns what the controllers need.
func Grants() components.Grants {
	rule := components.Rule
	return members.Grants().Add(components.Grants{MachineNamespace: []rbacv1.PolicyRule{
		rule(bridgev1.GroupVersion.Group, "handovers", "list watch"),
		rule(clusterv1.GroupVersion.Group, "clusters machinesets", "list watch"),
		rule(clusterv1.GroupVersion.Group, "machinedeployments", "list watch patch"),
		rule(infrav1.GroupVersion.Group, "nutanixpreflights", "list watch"),
		rule(infrav1.GroupVersion.Group, "nutanixmachinetemplates", "list watch create delete"),
	}})
}

// Setup adds the controllers to a manager whose cache holds the machines' namespace.
// A template that has gone out of use is kept for the grace that a restore gets.
func Setup(mgr ctrl.Manager, clock clock.PassiveClock, grace time.Duration) error {
	err := ctrl.NewControllerManagedBy(mgr).Named("template-history").For(&clusterv1.MachineDeployment{}).
		Watches(&bridgev1.Handover{}, &handler.EnqueueRequestForObject{}).
		Watches(&clusterv1.Machine{}, members.EnqueuePool).
		Complete(&historian{client: mgr.GetClient()})
	return errors.Join(err, newCollector(mgr.GetClient(), mgr.GetAPIReader(), clock, grace).setup(mgr))
}

// historian keeps two annotations on each pool: the last template that had a working machine, and the one before the present.
type historian struct{ client client.Client }

func (h *historian) Reconcile(ctx context.Context, request ctrl.Request) (result ctrl.Result, err error) {
	deployment, record := &clusterv1.MachineDeployment{}, &bridgev1.Handover{}
	if err := h.client.Get(ctx, request.NamespacedName, deployment); err != nil {
		return result, client.IgnoreNotFound(err)
	}
	err = h.client.Get(ctx, request.NamespacedName, record)
	hasHandover, before := err == nil, deployment.DeepCopy()
	switch {
	case client.IgnoreNotFound(err) != nil:
		return result, err
	case marks.Deleting(deployment), deployment.Spec.Template.Spec.InfrastructureRef.Kind != infrav1.NutanixMachineTemplateKind,
		!hasHandover && handover.KeepsOneSet(deployment):
		return result, nil
	case hasHandover && !record.Spec.Standalone:
		// The Handover remembers a set's. These would be out of date by the time of a detach.
		delete(deployment.Annotations, names.WorkingTemplateAnnotation)
		delete(deployment.Annotations, names.PreviousTemplateAnnotation)
	default:
		if result.RequeueAfter, err = h.record(ctx, deployment); err != nil {
			return ctrl.Result{}, err
		}
	}
	if maps.Equal(before.Annotations, deployment.Annotations) {
		return result, nil
	}
	err = h.client.Patch(ctx, deployment, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsConflict(err) {
		return ctrl.Result{}, nil // The newer version brings another request.
	}
	return ctrl.Result{}, client.IgnoreNotFound(err)
}

// record brings a pool's annotations up to date, and says when to look again.
func (h *historian) record(ctx context.Context, deployment *clusterv1.MachineDeployment) (time.Duration, error) {
	present := workerpool.TemplateOf(&deployment.Spec.Template.Spec)
	// One that cannot be read is written afresh.
	working, _ := workerpool.WorkingTemplate(deployment)
	if working != nil && *working == present {
		if deployment.Annotations[names.PreviousTemplateAnnotation] == present.String() {
			// An edit that never worked has been undone, and there is no going back to it.
			delete(deployment.Annotations, names.PreviousTemplateAnnotation)
		}
		return 0, nil
	}
	if working != nil {
		marks.Annotate(deployment, names.PreviousTemplateAnnotation, working.String())
	}

	var templates infrav1.NutanixMachineTemplateList
	machines, err := members.Of(ctx, h.client, deployment)
	if err := errors.Join(err, h.client.List(ctx, &templates, inNamespace)); err != nil {
		return 0, err
	}
	at := slices.IndexFunc(templates.Items, func(t infrav1.NutanixMachineTemplate) bool { return t.Name == present.Name })
	if at < 0 {
		return recheck, nil
	}
	settings := vmspec.Settings{Machine: deployment.Spec.Template.Spec, VM: templates.Items[at].Spec.Template.Spec}
	var proven bool
	var newestOutdated *inventory.Machine
	for _, m := range machines {
		switch ready, _ := rollout.Ready(m); {
		case !ready || m.Failed() || m.CAPI == nil || m.Infra == nil:
		case rollout.Outdated(m, settings):
			newestOutdated = m
		default:
			proven = true
		}
	}
	if working == nil && newestOutdated != nil {
		origin, err := h.originOf(ctx, deployment, newestOutdated, templates.Items)
		if err != nil {
			return 0, err
		}
		marks.Annotate(deployment, names.WorkingTemplateAnnotation, origin.String())
		marks.Annotate(deployment, names.PreviousTemplateAnnotation, origin.String())
	}
	if proven {
		marks.Annotate(deployment, names.WorkingTemplateAnnotation, present.String())
	}
	return recheck, nil
}

// originOf finds what a machine was made from, for a pool that has no record, such as a set that was edited and then detached.
// If that template has gone, it makes it again.
func (h *historian) originOf(ctx context.Context, deployment *clusterv1.MachineDeployment, m *inventory.Machine, templates []infrav1.NutanixMachineTemplate) (workerpool.Template, error) {
	origin, vm := workerpool.TemplateOf(&m.CAPI.Spec), *m.Infra.Spec.DeepCopy()
	vm.ProviderID = ""
	for _, name := range []string{m.Infra.Annotations[clusterv1.TemplateClonedFromNameAnnotation], deployment.Spec.Template.Spec.InfrastructureRef.Name} {
		if slices.ContainsFunc(templates, func(t infrav1.NutanixMachineTemplate) bool {
			return t.Name == name && vmspec.Same(t.Spec.Template.Spec, vm)
		}) {
			origin.Name = name
			return origin, nil
		}
	}
	origin.Name = hashname.Template(deployment.Name, vm)
	template := &infrav1.NutanixMachineTemplate{ObjectMeta: metav1.ObjectMeta{
		Namespace: deployment.Namespace, Name: origin.Name, Labels: map[string]string{clusterv1.ClusterNameLabel: deployment.Spec.ClusterName},
	}}
	template.Spec.Template.Spec = vm
	if err := client.IgnoreAlreadyExists(h.client.Create(ctx, template)); err != nil {
		return origin, fmt.Errorf("making the template of Machine %s again: %w", m.Name, err)
	}
	return origin, nil
}
