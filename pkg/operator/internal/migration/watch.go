package migration

import (
	"context"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

func watched(machineAPI bool) []client.Object {
	kinds := []client.Object{
		&bridgev1.Handover{}, &bridgev1.MachineRollout{}, &bridgev1.MachineRolloutPolicy{}, &configv1.Infrastructure{},
		&clusterv1.MachineDeployment{}, &clusterv1.MachineSet{}, &clusterv1.Machine{},
		&infrav1.NutanixMachineTemplate{}, &infrav1.NutanixMachine{}, &infrav1.NutanixPreflight{},
	}
	if machineAPI {
		kinds = append(kinds, &mapiv1beta1.MachineSet{}, &mapiv1beta1.Machine{}, &mapiv1beta1.MachineHealthCheck{})
	}
	return kinds
}

// A request is named after its subject, which exists before its Handover does.
func requestFor(kind, name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: names.MachineNamespace, Name: kind + "/" + name}}
}

func subjectOf(request reconcile.Request) bridgev1.Subject {
	kind, name, _ := strings.Cut(request.Name, "/")
	return bridgev1.Subject{Kind: kind, Name: name}
}

func (r *reconciler) requestsFor(ctx context.Context, o client.Object) []reconcile.Request {
	switch o := o.(type) {
	case *bridgev1.Handover:
		return []reconcile.Request{requestFor(o.Spec.Subject.Kind, o.Spec.Subject.Name)}
	case *mapiv1beta1.MachineSet, *bridgev1.MachineRollout, *bridgev1.MachineRolloutPolicy:
		return []reconcile.Request{requestFor(bridgev1.SubjectMachineSet, o.GetName())}
	case *mapiv1beta1.Machine:
		return r.subjectsOfTwin(ctx, o)
	case *configv1.Infrastructure, *mapiv1beta1.MachineHealthCheck:
		return r.everySubject(ctx)
	}
	var requests []reconcile.Request
	if _, template := o.(*infrav1.NutanixMachineTemplate); template {
		requests = r.usersOf(ctx, o.GetName())
	}
	for _, name := range snapshot.Claims(o) {
		// If the read fails, the Handover's own arrival in the cache brings a request.
		if h, _ := snapshot.Find[bridgev1.Handover](ctx, r.client, name); h != nil {
			requests = append(requests, r.requestsFor(ctx, h)...)
		} else if _, deployment := o.(*clusterv1.MachineDeployment); deployment || name == o.GetLabels()[clusterv1.MachineDeploymentNameLabel] {
			// It may have been restored before its Handover, or without it.
			requests = append(requests, requestFor(bridgev1.SubjectMachineSet, name))
		}
	}
	return requests
}

// usersOf returns the subjects whose MachineDeployment names a template, which may be an admin's own.
func (r *reconciler) usersOf(ctx context.Context, template string) (requests []reconcile.Request) {
	var deployments clusterv1.MachineDeploymentList
	if err := r.client.List(ctx, &deployments, snapshot.InNamespace, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing MachineDeployments")
	}
	for i := range deployments.Items {
		if d := &deployments.Items[i]; d.Spec.Template.Spec.InfrastructureRef.Name == template {
			requests = append(requests, r.requestsFor(ctx, d)...)
		}
	}
	return requests
}

// subjectsOfTwin returns a Machine's set. One with no owner may stand alone, or belong to any set that selects it.
func (r *reconciler) subjectsOfTwin(ctx context.Context, twin *mapiv1beta1.Machine) []reconcile.Request {
	if set := marks.Controller(twin, bridgev1.SubjectMachineSet); set != "" {
		return []reconcile.Request{requestFor(bridgev1.SubjectMachineSet, set)}
	}
	requests := []reconcile.Request{requestFor(bridgev1.SubjectMachine, twin.Name)}
	var sets mapiv1beta1.MachineSetList
	if err := r.client.List(ctx, &sets, snapshot.InNamespace, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing MachineSets")
	}
	for i := range sets.Items {
		if inventory.Selects(&sets.Items[i], twin) {
			requests = append(requests, requestFor(bridgev1.SubjectMachineSet, sets.Items[i].Name))
		}
	}
	if set := twin.Labels[names.MAPIMachineSetLabel]; set != "" && len(requests) == 1 {
		// Its set may not have been restored yet.
		requests = append(requests, requestFor(bridgev1.SubjectMachineSet, set))
	}
	return requests
}

func (r *reconciler) everySubject(ctx context.Context) []reconcile.Request {
	var handovers bridgev1.HandoverList
	if err := r.client.List(ctx, &handovers, snapshot.InNamespace); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing Handovers")
	}
	var requests []reconcile.Request
	for i := range handovers.Items {
		requests = append(requests, r.requestsFor(ctx, &handovers.Items[i])...)
	}
	return requests
}
