package convert

import (
	"cmp"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

var adapters = map[mapiv1.NutanixDiskDeviceType][]string{
	mapiv1.NutanixDiskDeviceTypeDisk:  {"SCSI", "IDE", "PCI", "SATA", "SPAPR"},
	mapiv1.NutanixDiskDeviceTypeCDROM: {"IDE", "SATA"},
}

// reservedByMachineAPI is IDE index 0, which the Machine API reserves and the provider does not.
var reservedByMachineAPI = vmspec.DiskAddress{Bus: infrav1.NutanixMachineDiskAdapterTypeIDE}

func (c *conversion) dataDisks(in []mapiv1.NutanixVMDisk, boot infrav1.NutanixBootType, path *field.Path) []infrav1.NutanixMachineVMDisk {
	var out []infrav1.NutanixMachineVMDisk
	taken := map[vmspec.DiskAddress]bool{vmspec.SystemDiskAddress(): true}
	for i, disk := range in {
		path := path.Index(i)
		converted := infrav1.NutanixMachineVMDisk{
			DiskSize:         c.size(disk.DiskSize, vmspec.MinDataDiskGiB, path.Child("diskSize")),
			DeviceProperties: c.device(disk.DeviceProperties, path.Child("deviceProperties")),
			StorageConfig:    c.storage(disk.StorageConfig, path.Child("storageConfig")),
		}
		if disk.DataSource != nil {
			converted.DataSource = ptr.To(c.identifier(*disk.DataSource, path.Child("dataSource")))
		}
		if device := converted.DeviceProperties; device != nil {
			address := vmspec.DiskAddress{Bus: device.AdapterType, Index: device.DeviceIndex}
			if taken[address] {
				c.warn(path.Child("deviceProperties"), "%s index %d is taken by another disk, so no VM can be made; choose another deviceIndex", address.Bus, address.Index)
			}
			taken[address] = true
			if vmspec.MovesToSATA(address.Bus, boot) {
				c.warn(path.Child("deviceProperties", "adapterType"), "a SecureBoot VM has no IDE bus, so new VMs get this disk on SATA")
			}
		}
		out = append(out, converted)
	}
	return out
}

func (c *conversion) device(in *mapiv1.NutanixVMDiskDeviceProperties, path *field.Path) *infrav1.NutanixMachineVMDiskDeviceProperties {
	if in == nil {
		return nil
	}
	switch allowed := adapters[in.DeviceType]; {
	case allowed == nil:
		c.cannotCreate(path.Child("deviceType"), "%s", invalid(string(in.DeviceType), "Disk or CDRom"))
	case !slices.Contains(allowed, string(in.AdapterType)):
		c.cannotCreate(path.Child("adapterType"), "%s", invalid(string(in.AdapterType), "one of "+strings.Join(allowed, ", ")))
	case in.DeviceIndex < 0:
		c.cannotCreate(path.Child("deviceIndex"), "%d is negative", in.DeviceIndex)
	default:
		return &infrav1.NutanixMachineVMDiskDeviceProperties{
			DeviceType:         infrav1.NutanixMachineDiskDeviceType(in.DeviceType),
			AdapterType:        infrav1.NutanixMachineDiskAdapterType(in.AdapterType),
			DeviceIndex:        in.DeviceIndex,
			LiteralDeviceIndex: in.DeviceIndex == 0,
		}
	}
	return nil
}

func (c *conversion) storage(in *mapiv1.NutanixVMStorageConfig, path *field.Path) *infrav1.NutanixMachineVMStorageConfig {
	if in == nil {
		return nil
	}
	out := &infrav1.NutanixMachineVMStorageConfig{DiskMode: infrav1.NutanixMachineDiskMode(in.DiskMode)}
	if in.DiskMode != mapiv1.NutanixDiskModeStandard && in.DiskMode != mapiv1.NutanixDiskModeFlash {
		c.cannotCreate(path.Child("diskMode"), "%s", invalid(string(in.DiskMode), "Standard or Flash"))
		out.DiskMode = infrav1.NutanixMachineDiskModeStandard
	}
	switch container := in.StorageContainer; {
	case container == nil:
	case container.Type != mapiv1.NutanixIdentifierUUID:
		c.cannotCreate(path.Child("storageContainer", "type"), "%s", invalid(string(container.Type), "uuid"))
	default:
		id := mapiv1.NutanixResourceIdentifier{Type: container.Type, UUID: container.UUID}
		out.StorageContainer = ptr.To(c.identifier(id, path.Child("storageContainer")))
	}
	return out
}

func (c *conversion) toDataDisks(in []infrav1.NutanixMachineVMDisk, path *field.Path) []mapiv1.NutanixVMDisk {
	// The Machine API has no automatic index, so such a disk gets the lowest free one.
	taken := map[vmspec.DiskAddress]bool{vmspec.SystemDiskAddress(): true, reservedByMachineAPI: true}
	for _, disk := range in {
		if device := disk.DeviceProperties; vmspec.HasFixedIndex(device) {
			taken[vmspec.DiskAddress{Bus: device.AdapterType, Index: device.DeviceIndex}] = true
		}
	}
	var out []mapiv1.NutanixVMDisk
	for i, disk := range in {
		converted := mapiv1.NutanixVMDisk{DiskSize: disk.DiskSize}
		if device := disk.DeviceProperties; device != nil {
			address := vmspec.DiskAddress{Bus: device.AdapterType, Index: device.DeviceIndex}
			for !vmspec.HasFixedIndex(device) && taken[address] {
				address.Index++
			}
			taken[address] = true
			deviceType := cmp.Or(mapiv1.NutanixDiskDeviceType(device.DeviceType), mapiv1.NutanixDiskDeviceTypeDisk)
			if slices.Contains(adapters[deviceType], string(device.AdapterType)) {
				converted.DeviceProperties = &mapiv1.NutanixVMDiskDeviceProperties{
					DeviceType: deviceType, AdapterType: mapiv1.NutanixDiskAdapterType(device.AdapterType), DeviceIndex: address.Index,
				}
			} else {
				c.fail(path.Index(i).Child("deviceProperties", "adapterType"), "the Machine API has no %s on %s", deviceType, device.AdapterType)
			}
		}
		if disk.StorageConfig != nil {
			converted.StorageConfig = c.toStorage(disk.StorageConfig, path.Index(i).Child("storageConfig"))
		}
		if disk.DataSource != nil {
			converted.DataSource = ptr.To(toIdentifier(*disk.DataSource))
		}
		out = append(out, converted)
	}
	return out
}

func (c *conversion) toStorage(in *infrav1.NutanixMachineVMStorageConfig, path *field.Path) *mapiv1.NutanixVMStorageConfig {
	out := &mapiv1.NutanixVMStorageConfig{DiskMode: cmp.Or(mapiv1.NutanixDiskMode(in.DiskMode), mapiv1.NutanixDiskModeStandard)}
	switch container := in.StorageContainer; {
	case container == nil:
	case container.Type == infrav1.NutanixIdentifierUUID:
		out.StorageContainer = &mapiv1.NutanixStorageResourceIdentifier{Type: mapiv1.NutanixIdentifierUUID, UUID: ptr.To(container.UUID)}
	default:
		c.noEquivalent(true, path.Child("storageContainer", "name"))
	}
	return out
}
