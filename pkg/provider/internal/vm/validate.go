package vm

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// problems collects what is wrong with a spec, so that one message can name it all.
type problems struct {
	messages []string
	// wait is the first obstacle that is not the spec's fault, and err the first failure to find out.
	wait *Wait
	err  error
}

func (p *problems) add(field, format string, args ...any) {
	p.messages = append(p.messages, Invalid(field, format, args...).Message)
}

func (p *problems) result() error {
	switch {
	case p.err != nil:
		return p.err
	case len(p.messages) > 0:
		return Waiting(infrav1.InvalidSpecReason, recheckInvalid, "%s", strings.Join(p.messages, "; "))
	case p.wait != nil:
		return p.wait
	}
	return nil
}

// Validate reports what is wrong with a spec's sizes and disk addresses. It needs no Prism.
func Validate(spec *infrav1.NutanixMachineSpec) error {
	var p problems
	p.memory(spec)
	p.layOutDisks(spec)
	return p.result()
}

func (p *problems) memory(spec *infrav1.NutanixMachineSpec) int64 {
	return p.mebibytes("spec.memorySize", spec.MemorySize, vmspec.MinMemoryGiB)
}

var largestSize = resource.MustParse("1Ei")

// mebibytes rounds a size down, as the Machine API does.
func (p *problems) mebibytes(field string, size resource.Quantity, minimumGiB int64) int64 {
	switch {
	case size.IsZero():
		p.add(field, "it is 0, or cannot be read; give a size of at least %dGi", minimumGiB)
	case size.Cmp(largestSize) > 0:
		p.add(field, "%s is too large", &size)
	case size.Value() < minimumGiB<<30:
		p.add(field, "%s is below the %dGi minimum", &size, minimumGiB)
	}
	return size.Value() >> 20
}

var boots = map[infrav1.NutanixBootType]prism.Boot{
	infrav1.NutanixBootTypeLegacy:     prism.BootLegacy,
	infrav1.NutanixBootTypeUEFI:       prism.BootUEFI,
	infrav1.NutanixBootTypeSecureBoot: prism.BootSecure,
}

const (
	busSCSI = string(infrav1.NutanixMachineDiskAdapterTypeSCSI)
	busIDE  = string(infrav1.NutanixMachineDiskAdapterTypeIDE)
	busSATA = string(infrav1.NutanixMachineDiskAdapterTypeSATA)
)

func addressOf(disk prism.Disk) vmspec.DiskAddress {
	return vmspec.DiskAddress{Bus: infrav1.NutanixMachineDiskAdapterType(disk.Bus), Index: disk.Index}
}

// layOutDisks returns the system disk, each data disk, and then the bootstrap
// CD-ROM if there is one. Each has an address of its own, and no image yet.
func (p *problems) layOutDisks(spec *infrav1.NutanixMachineSpec) []prism.Disk {
	disks := []prism.Disk{{Bus: busSCSI, SizeMiB: p.mebibytes("spec.systemDiskSize", spec.SystemDiskSize, vmspec.MinSystemDiskGiB)}}
	taken := map[vmspec.DiskAddress]string{vmspec.SystemDiskAddress(): "the system disk"}
	// floating disks take the first free index from their own, once the others are placed.
	var floating []int

	for i, in := range spec.DataDisks {
		field := fmt.Sprintf("spec.dataDisks[%d]", i)
		disk := prism.Disk{Bus: busSCSI, SizeMiB: p.mebibytes(field+".diskSize", in.DiskSize, vmspec.MinDataDiskGiB)}
		fixed := vmspec.HasFixedIndex(in.DeviceProperties)
		disk.Flash = in.StorageConfig != nil && in.StorageConfig.DiskMode == infrav1.NutanixMachineDiskModeFlash
		if device := in.DeviceProperties; device != nil {
			disk.CDROM = device.DeviceType == infrav1.NutanixMachineDiskDeviceTypeCDRom
			disk.Bus, disk.Index = string(device.AdapterType), device.DeviceIndex
		}
		if disk.CDROM && disk.Bus != busIDE && disk.Bus != busSATA {
			p.add(field+".deviceProperties.adapterType", "a CD-ROM needs IDE or SATA, not %s", disk.Bus)
		}
		if address := addressOf(disk); fixed && taken[address] != "" {
			p.add(field+".deviceProperties", "%s index %d is taken by %s", disk.Bus, disk.Index, taken[address])
		} else if fixed {
			taken[address] = field
		}
		if !fixed || vmspec.MovesToSATA(addressOf(disk).Bus, spec.BootType) {
			floating = append(floating, len(disks))
		}
		disks = append(disks, disk)
	}
	if bootsFromISO(spec) {
		floating = append([]int{len(disks)}, floating...)
		disks = append(disks, prism.Disk{CDROM: true, Bus: busIDE})
	}

	for _, i := range floating {
		disk := &disks[i]
		if vmspec.MovesToSATA(addressOf(*disk).Bus, spec.BootType) {
			disk.Bus = busSATA
		}
		// IDE index 0 is for the config drive, or the bootstrap CD-ROM that replaces it.
		if isDataDisk := i <= len(spec.DataDisks); isDataDisk && disk.Bus == busIDE {
			disk.Index = max(disk.Index, 1)
		}
		for taken[addressOf(*disk)] != "" {
			disk.Index++
		}
		taken[addressOf(*disk)] = "another disk"
	}
	return disks
}

func bootsFromISO(spec *infrav1.NutanixMachineSpec) bool {
	return spec.BootstrapRef != nil && spec.BootstrapRef.Kind == infrav1.BootstrapRefKindImage
}

// specWarnings lists where the VM will differ from its spec.
func specWarnings(spec *infrav1.NutanixMachineSpec) []string {
	var out []string
	for i, d := range spec.DataDisks {
		if d.DeviceProperties != nil && vmspec.MovesToSATA(d.DeviceProperties.AdapterType, spec.BootType) {
			out = append(out, fmt.Sprintf("spec.dataDisks[%d] is attached to SATA, because a secure-boot VM has no IDE bus", i))
		}
	}
	return out
}
