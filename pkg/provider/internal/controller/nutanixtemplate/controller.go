// Package nutanixtemplate publishes the capacity of each NutanixMachineTemplate,
// which an autoscaler needs to scale a set up from zero, and whether its spec is valid.
package nutanixtemplate

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// gpuResource is what CAPX reports too. A template does not say whose GPUs it wants.
const gpuResource corev1.ResourceName = "nvidia.com/gpu"

// Reconciler reconciles NutanixMachineTemplates.
type Reconciler struct {
	Client client.Client
	// Filter limits the objects that are reconciled.
	Filter config.WatchFilter
}

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(_ context.Context, mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&infrav1.NutanixMachineTemplate{}).Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	before := &infrav1.NutanixMachineTemplate{}
	if err := r.Client.Get(ctx, req.NamespacedName, before); err != nil || !r.Filter.Selects(before) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	next := before.DeepCopy()
	valid := metav1.Condition{Type: infrav1.SpecValidCondition, Status: metav1.ConditionTrue, Reason: infrav1.ValidReason, ObservedGeneration: next.Generation}
	if err := vm.Validate(&next.Spec.Template.Spec); err != nil {
		valid.Status, valid.Reason, valid.Message = metav1.ConditionFalse, infrav1.InvalidSpecReason, err.Error()
		next.Status.Capacity = nil
	} else {
		next.Status.Capacity = capacity(&next.Spec.Template.Spec)
	}
	meta.SetStatusCondition(&next.Status.Conditions, valid)
	if equality.Semantic.DeepEqual(before.Status, next.Status) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.Client.Status().Patch(ctx, next, client.MergeFrom(before)))
}

func capacity(spec *infrav1.NutanixMachineSpec) corev1.ResourceList {
	out := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(spec.VCPUSockets)*int64(spec.VCPUsPerSocket), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(spec.MemorySize.Value()>>20<<20, resource.BinarySI),
	}
	if len(spec.GPUs) > 0 {
		out[gpuResource] = *resource.NewQuantity(int64(len(spec.GPUs)), resource.DecimalSI)
	}
	return out
}
