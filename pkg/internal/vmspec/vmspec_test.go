package vmspec_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

func TestOutdated(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*vmspec.Settings)
		want   bool
	}{
		"nothing":            {func(*vmspec.Settings) {}, false},
		"a provider ID":      {func(s *vmspec.Settings) { s.VM.ProviderID, s.Machine.ProviderID = "nutanix://a", "nutanix://a" }, false},
		"a size's spelling":  {func(s *vmspec.Settings) { s.VM.MemorySize = resource.MustParse("16384Mi") }, false},
		"a drain timeout":    {func(s *vmspec.Settings) { s.Machine.Deletion.NodeDrainTimeoutSeconds = ptr.To[int32](5) }, false},
		"a size":             {func(s *vmspec.Settings) { s.VM.MemorySize = resource.MustParse("32Gi") }, true},
		"a GPU":              {func(s *vmspec.Settings) { s.VM.GPUs = []infrav1.NutanixGPU{{Name: "T4"}} }, true},
		"the failure domain": {func(s *vmspec.Settings) { s.Machine.FailureDomain = "rack-a" }, true},
	} {
		template := vmspec.Settings{VM: infrav1.NutanixMachineSpec{MemorySize: resource.MustParse("16Gi")}}
		machine := template
		test.change(&machine)
		NewWithT(t).Expect(vmspec.Outdated(machine, template)).To(Equal(test.want), name)
		NewWithT(t).Expect(len(vmspec.Differences(machine, template)) > 0).To(Equal(test.want), name)
	}
}

func TestDifferencesNameEachFieldWithBothValues(t *testing.T) {
	named := func(name string) infrav1.NutanixResourceIdentifier {
		return infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: name}
	}
	machine := vmspec.Settings{VM: infrav1.NutanixMachineSpec{VCPUSockets: 2, MemorySize: resource.MustParse("16Gi"), Image: new(named("old"))}}
	template := vmspec.Settings{VM: infrav1.NutanixMachineSpec{
		VCPUSockets: 4, MemorySize: resource.MustParse("32Gi"), Image: &infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierUUID, UUID: "1-2"},
		Subnets: []infrav1.NutanixResourceIdentifier{named("a"), named("b")}, GPUs: []infrav1.NutanixGPU{{Type: "name", Name: "T4"}},
	}}
	machine.Machine.FailureDomain, template.Machine.Bootstrap.DataSecretName = "rack-a", new("infra-user-data")
	var lines []string
	for _, difference := range vmspec.Differences(machine, template) {
		lines = append(lines, difference.String())
	}
	NewWithT(t).Expect(lines).To(Equal([]string{
		"vcpuSockets: 2 -> 4", "memorySize: 16Gi -> 32Gi", "image: old -> 1-2", "subnet: none -> a, b", `gpus: none -> [{"type":"name","name":"T4"}]`,
		"failureDomain: rack-a -> none", "dataSecretName: none -> infra-user-data",
	}))
}

func TestHasFixedIndex(t *testing.T) {
	for device, want := range map[*infrav1.NutanixMachineVMDiskDeviceProperties]bool{
		nil: false, {}: false, {DeviceIndex: 2}: true, {LiteralDeviceIndex: true}: true,
	} {
		NewWithT(t).Expect(vmspec.HasFixedIndex(device)).To(Equal(want), "%+v", device)
	}
}

func TestOnlyIDEUnderSecureBootMoves(t *testing.T) {
	g := NewWithT(t)
	g.Expect(vmspec.MovesToSATA("IDE", infrav1.NutanixBootTypeSecureBoot)).To(BeTrue())
	g.Expect(vmspec.MovesToSATA("IDE", infrav1.NutanixBootTypeUEFI)).To(BeFalse())
	g.Expect(vmspec.MovesToSATA("SCSI", infrav1.NutanixBootTypeSecureBoot)).To(BeFalse())
}
