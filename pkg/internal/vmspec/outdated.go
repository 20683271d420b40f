package vmspec

import (
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// Settings is what a VM is made from, as a machine or a template has it.
type Settings struct {
	Machine clusterv1.MachineSpec
	VM      infrav1.NutanixMachineSpec
}

// Outdated says whether a machine's VM differs from one that a template would make now.
func Outdated(machine, template Settings) bool {
	return machine.Machine.FailureDomain != template.Machine.FailureDomain || !Same(machine.VM, template.VM) ||
		!ptr.Equal(machine.Machine.Bootstrap.DataSecretName, template.Machine.Bootstrap.DataSecretName) && !template.Machine.Bootstrap.ConfigRef.IsDefined()
}

// Same says whether two specs ask for the same VM, whichever VM each has.
func Same(a, b infrav1.NutanixMachineSpec) bool {
	a.ProviderID, b.ProviderID = "", ""
	return equality.Semantic.DeepEqual(a, b)
}
