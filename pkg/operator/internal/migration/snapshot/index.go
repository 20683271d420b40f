package snapshot

import (
	"context"
	"errors"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

const (
	// claimsIndex finds objects by anything on them that could name their subject's Handover.
	claimsIndex = "capibridge.claims"
	// vmIndex finds Nodes by their VM.
	vmIndex = "capibridge.vm"
	// unowned is the claim of a twin that any set's selector could match. No name can be spelt so.
	unowned = "*"
)

// AddIndexes prepares a cache for a Reader.
func AddIndexes(ctx context.Context, indexer client.FieldIndexer, machineAPI bool) error {
	errs := []error{indexer.IndexField(ctx, &corev1.Node{}, vmIndex, func(o client.Object) []string {
		return []string{inventory.VMKey(o.(*corev1.Node).Spec.ProviderID)}
	})}
	kinds := []client.Object{&clusterv1.MachineSet{}, &clusterv1.Machine{}, &infrav1.NutanixMachine{}, &corev1.Node{}}
	if machineAPI {
		kinds = append(kinds, &mapiv1beta1.Machine{})
	}
	for _, kind := range kinds {
		errs = append(errs, indexer.IndexField(ctx, kind, claimsIndex, Claims))
	}
	return errors.Join(errs...)
}

// Claims names every Handover that an object may belong to. The inventory decides.
func Claims(o client.Object) []string {
	claims := []string{o.GetLabels()[names.HandoverLabel], o.GetLabels()[clusterv1.MachineDeploymentNameLabel], convert.Name(marks.Controller(o, "MachineSet"))}
	switch o := o.(type) {
	case *mapiv1beta1.Machine:
		if metav1.GetControllerOfNoCopy(o) == nil {
			claims = append(claims, unowned)
		}
	case *clusterv1.MachineDeployment:
		claims = append(claims, o.Name, o.Spec.Template.Labels[names.HandoverLabel])
	case *clusterv1.MachineSet:
		claims = append(claims, marks.Controller(o, "MachineDeployment"), o.Spec.Template.Labels[names.HandoverLabel])
	case *corev1.Node:
		claims = append(claims, inventory.SetOfNode(o))
	}
	slices.Sort(claims)
	return slices.DeleteFunc(slices.Compact(claims), func(claim string) bool { return claim == "" })
}
