package migration

import (
	"context"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// ownerIndex finds Machine API Machines by the name of their set.
const ownerIndex = "capibridge.machineSet"

func watched() []client.Object {
	return []client.Object{
		&bridgev1.Handover{}, &configv1.Infrastructure{},
		&mapiv1beta1.MachineSet{}, &mapiv1beta1.Machine{}, &mapiv1beta1.MachineHealthCheck{},
		&clusterv1.MachineDeployment{}, &clusterv1.MachineSet{}, &clusterv1.Machine{},
		&infrav1.NutanixMachineTemplate{}, &infrav1.NutanixMachine{}, &infrav1.NutanixPreflight{},
	}
}

// owningSet names the MachineSet that controls an object, or is empty.
func owningSet(o client.Object) string {
	if owner := metav1.GetControllerOf(o); owner != nil && owner.Kind == bridgev1.SubjectMachineSet {
		return owner.Name
	}
	return ""
}

func ownerIndexValues(o client.Object) []string {
	if set := owningSet(o); set != "" {
		return []string{set}
	}
	return nil
}

// A request is named after its subject, which exists before its Handover does.
func requestFor(kind, name string) reconcile.Request {
	return reconcile.Request{NamespacedName: key(kind + "/" + name)}
}

func subjectOf(request reconcile.Request) bridgev1.Subject {
	kind, name, _ := strings.Cut(request.Name, "/")
	return bridgev1.Subject{Kind: kind, Name: name}
}

var inNamespace = client.InNamespace(names.MachineNamespace)

func key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: names.MachineNamespace, Name: name}
}

func (r *reconciler) requestsFor(ctx context.Context, o client.Object) []reconcile.Request {
	switch o := o.(type) {
	case *bridgev1.Handover:
		return []reconcile.Request{requestFor(o.Spec.Subject.Kind, o.Spec.Subject.Name)}
	case *mapiv1beta1.MachineSet:
		return []reconcile.Request{requestFor(bridgev1.SubjectMachineSet, o.Name)}
	case *mapiv1beta1.Machine:
		if set := owningSet(o); set != "" {
			return []reconcile.Request{requestFor(bridgev1.SubjectMachineSet, set)}
		}
		return []reconcile.Request{requestFor(bridgev1.SubjectMachine, o.Name)}
	case *configv1.Infrastructure, *mapiv1beta1.MachineHealthCheck:
		return r.everySubject(ctx)
	}
	name := o.GetLabels()[names.HandoverLabel]
	if name == "" {
		return nil
	}
	h := &bridgev1.Handover{}
	if err := r.client.Get(ctx, key(name), h); err != nil {
		// The Handover's own arrival in the cache brings a request.
		return nil
	}
	return r.requestsFor(ctx, h)
}

func (r *reconciler) everySubject(ctx context.Context) []reconcile.Request {
	var handovers bridgev1.HandoverList
	if err := r.client.List(ctx, &handovers, inNamespace); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing Handovers")
	}
	var requests []reconcile.Request
	for i := range handovers.Items {
		requests = append(requests, r.requestsFor(ctx, &handovers.Items[i])...)
	}
	return requests
}
