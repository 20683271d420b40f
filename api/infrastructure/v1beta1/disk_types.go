package v1beta1

import "k8s.io/apimachinery/pkg/api/resource"

// NutanixMachineDiskMode is a disk's storage tier.
// +kubebuilder:validation:Enum=Standard;Flash
type NutanixMachineDiskMode string

// The storage tiers.
const (
	NutanixMachineDiskModeStandard NutanixMachineDiskMode = "Standard"
	NutanixMachineDiskModeFlash    NutanixMachineDiskMode = "Flash"
)

// NutanixMachineDiskDeviceType is what the guest sees.
// +kubebuilder:validation:Enum=Disk;CDRom
type NutanixMachineDiskDeviceType string

// The device types.
const (
	NutanixMachineDiskDeviceTypeDisk  NutanixMachineDiskDeviceType = "Disk"
	NutanixMachineDiskDeviceTypeCDRom NutanixMachineDiskDeviceType = "CDRom"
)

// NutanixMachineDiskAdapterType is the bus that a device is attached to.
// +kubebuilder:validation:Enum=SCSI;IDE;PCI;SATA;SPAPR
type NutanixMachineDiskAdapterType string

// The buses.
const (
	NutanixMachineDiskAdapterTypeSCSI  NutanixMachineDiskAdapterType = "SCSI"
	NutanixMachineDiskAdapterTypeIDE   NutanixMachineDiskAdapterType = "IDE"
	NutanixMachineDiskAdapterTypePCI   NutanixMachineDiskAdapterType = "PCI"
	NutanixMachineDiskAdapterTypeSATA  NutanixMachineDiskAdapterType = "SATA"
	NutanixMachineDiskAdapterTypeSPAPR NutanixMachineDiskAdapterType = "SPAPR"
)

// NutanixMachineVMDisk is a data disk or a CD-ROM.
type NutanixMachineVMDisk struct {
	// diskSize is at least 1Gi. It is rounded down to a whole MiB.
	// +required
	DiskSize resource.Quantity `json:"diskSize"`

	// deviceProperties says how the device is attached. The default is a SCSI
	// disk at the next free index.
	// +optional
	DeviceProperties *NutanixMachineVMDiskDeviceProperties `json:"deviceProperties,omitempty"`

	// storageConfig says where the disk is stored.
	// +optional
	StorageConfig *NutanixMachineVMStorageConfig `json:"storageConfig,omitempty"`

	// dataSource is an image to clone the disk from, or to put in the CD-ROM.
	// +optional
	DataSource *NutanixResourceIdentifier `json:"dataSource,omitempty"`
}

// NutanixMachineVMDiskDeviceProperties is a device's type and address.
type NutanixMachineVMDiskDeviceProperties struct {
	// deviceType is Disk or CDRom.
	// +required
	// +kubebuilder:default=Disk
	DeviceType NutanixMachineDiskDeviceType `json:"deviceType,omitempty"`

	// adapterType is the bus. A secure-boot VM has no IDE bus, so its IDE
	// devices are attached to SATA.
	// +required
	AdapterType NutanixMachineDiskAdapterType `json:"adapterType"`

	// deviceIndex is the position on the bus. 0 means the next free one, unless
	// literalDeviceIndex is true. The system disk is at SCSI index 0.
	// +optional
	// +kubebuilder:validation:Minimum=0
	DeviceIndex int32 `json:"deviceIndex,omitempty"`

	// literalDeviceIndex makes a deviceIndex of 0 mean position 0, as it does in
	// the Machine API. CAPX has no such field.
	// +optional
	LiteralDeviceIndex bool `json:"literalDeviceIndex,omitempty"`
}

// NutanixMachineVMStorageConfig says where a disk is stored.
type NutanixMachineVMStorageConfig struct {
	// diskMode is Standard, or Flash to pin the disk to the fastest tier.
	// +required
	// +kubebuilder:default=Standard
	DiskMode NutanixMachineDiskMode `json:"diskMode,omitempty"`

	// storageContainer holds the disk. When it is unset, Prism chooses.
	// +optional
	StorageContainer *NutanixResourceIdentifier `json:"storageContainer,omitempty"`
}
