// Package vmspec holds the rules about a VM's settings that the conversion, the
// provider, the operator and the CLI must agree on. It is pure.
package vmspec

import infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"

// The smallest sizes, which are the Machine API's.
const (
	MinMemoryGiB     = 2
	MinSystemDiskGiB = 20
	MinDataDiskGiB   = 1
)

// MaxSubnets is the most NICs that a VM may have.
const MaxSubnets = 32

// DiskAddress is a device's place on a bus.
type DiskAddress struct {
	Bus   infrav1.NutanixMachineDiskAdapterType
	Index int32
}

// SystemDiskAddress is taken on every VM.
func SystemDiskAddress() DiskAddress {
	return DiskAddress{Bus: infrav1.NutanixMachineDiskAdapterTypeSCSI}
}

// HasFixedIndex says whether a device asks for one index. Otherwise it takes the lowest that is free.
func HasFixedIndex(device *infrav1.NutanixMachineVMDiskDeviceProperties) bool {
	return device != nil && (device.DeviceIndex != 0 || device.LiteralDeviceIndex)
}

// MovesToSATA says whether a device cannot have the bus that it asks for.
// Secure boot needs the Q35 machine type, which has no IDE.
func MovesToSATA(bus infrav1.NutanixMachineDiskAdapterType, boot infrav1.NutanixBootType) bool {
	return bus == infrav1.NutanixMachineDiskAdapterTypeIDE && boot == infrav1.NutanixBootTypeSecureBoot
}
