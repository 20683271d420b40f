package actuator

import (
	"context"
	"maps"
	"strconv"

	machinev1 "github.com/openshift/api/machine/v1"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// AddCapacityController annotates MachineSets with the size of their machines,
// which the autoscaler needs to scale from zero. Like the real provider, it
// does so whichever API has authority.
func AddCapacityController(mgr ctrl.Manager) error {
	c := mgr.GetClient()
	return ctrl.NewControllerManagedBy(mgr).Named("machineset-capacity").For(&machinev1beta1.MachineSet{}).
		Complete(reconcile.AsReconciler(c, capacity{c}))
}

type capacity struct{ client client.Client }

func (r capacity) Reconcile(ctx context.Context, set *machinev1beta1.MachineSet) (ctrl.Result, error) {
	var spec machinev1.NutanixMachineProviderConfig
	if err := decode(set.Spec.Template.Spec.ProviderSpec.Value, &spec); err != nil {
		return ctrl.Result{}, reconcile.TerminalError(err)
	}
	before := set.DeepCopy()
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, "machine.openshift.io/vCPU", strconv.Itoa(int(spec.VCPUSockets*spec.VCPUsPerSocket)))
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, "machine.openshift.io/memoryMb", strconv.FormatInt(mebibytes(spec.MemorySize), 10))
	if set.DeletionTimestamp != nil || maps.Equal(before.Annotations, set.Annotations) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.client.Patch(ctx, set, client.MergeFrom(before)))
}
