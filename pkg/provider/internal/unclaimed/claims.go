package unclaimed

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// claims are the VMs that something accounts for.
type claims struct {
	uuids sets.Set[string]
	// names are those of machines that have no provider ID yet, and may be getting a VM.
	names sets.Set[string]
}

func (c claims) add(name, providerID string) {
	if uuid := vm.ParseProviderID(providerID); uuid != "" {
		c.uuids.Insert(uuid)
	} else {
		c.names.Insert(name)
	}
}

// cover compares the BIOS UUID too, which can survive a failover.
func (c claims) cover(v prism.VM) bool {
	sameGuest := v.BIOSUUID != "" && c.uuids.Has(strings.ToLower(v.BIOSUUID))
	return c.uuids.Has(strings.ToLower(v.UUID)) || sameGuest || c.names.Has(v.Name)
}

// withoutClaimed reads the cheapest evidence first, and stops once every VM is accounted for.
func (f *Finder) withoutClaimed(ctx context.Context, namespace string, vms []prism.VM) ([]prism.VM, error) {
	c := claims{uuids: sets.New[string](), names: sets.New[string]()}
	for _, read := range []func(context.Context, string, claims) error{f.clusterAPIClaims, f.machineAPIClaims, f.nodeClaims} {
		if len(vms) == 0 {
			break
		}
		if err := read(ctx, namespace, c); err != nil {
			return nil, err
		}
		vms = slices.DeleteFunc(vms, c.cover)
	}
	return vms, nil
}

func (f *Finder) clusterAPIClaims(ctx context.Context, namespace string, c claims) error {
	var (
		machines        clusterv1.MachineList
		nutanixMachines infrav1.NutanixMachineList
	)
	for _, list := range []client.ObjectList{&machines, &nutanixMachines} {
		if err := f.cache.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return fmt.Errorf("listing Cluster API's machines: %w", err)
		}
	}
	providerIDs := map[string]string{}
	for i := range nutanixMachines.Items {
		m := &nutanixMachines.Items[i]
		providerIDs[m.Name] = m.Spec.ProviderID
		c.add(m.Name, m.Spec.ProviderID)
	}
	for i := range machines.Items {
		m := &machines.Items[i]
		c.add(m.Name, cmp.Or(m.Spec.ProviderID, providerIDs[m.Spec.InfrastructureRef.Name]))
	}
	return nil
}

func (f *Finder) machineAPIClaims(ctx context.Context, namespace string, c claims) error {
	var machines mapiv1beta1.MachineList
	err := f.live.List(ctx, &machines, client.InNamespace(namespace))
	if noMachineAPI := meta.IsNoMatchError(err) || apierrors.IsNotFound(err); err != nil && !noMachineAPI {
		return fmt.Errorf("listing the Machine API's Machines: %w", err)
	}
	for i := range machines.Items {
		c.add(machines.Items[i].Name, ptr.Deref(machines.Items[i].Spec.ProviderID, ""))
	}
	return nil
}

func (f *Finder) nodeClaims(ctx context.Context, _ string, c claims) error {
	var nodes corev1.NodeList
	if err := f.live.List(ctx, &nodes); err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		c.uuids.Insert(vm.ParseProviderID(node.Spec.ProviderID), strings.ToLower(node.Status.NodeInfo.SystemUUID))
	}
	return nil
}
