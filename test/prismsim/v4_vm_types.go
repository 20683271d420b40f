package prismsim

import "time"

// ahv is the package of the VM's object types.
const ahv = "vmm.v4.ahv.config."

// A union is one struct with the fields of all its members. The SDK may name
// the member twice: in $objectType, and in a discriminator beside the union.

type v4VM struct {
	v4Object
	ExtID            string           `json:"extId,omitempty"`
	Name             string           `json:"name"`
	Description      string           `json:"description,omitempty"`
	CreateTime       time.Time        `json:"createTime,omitzero"`
	BIOSUUID         string           `json:"biosUuid,omitempty"`
	Sockets          *int64           `json:"numSockets,omitempty"`
	CoresPerSocket   *int64           `json:"numCoresPerSocket,omitempty"`
	ThreadsPerCore   *int64           `json:"numThreadsPerCore,omitempty"`
	MemoryBytes      *int64           `json:"memorySizeBytes,omitempty"`
	PowerState       string           `json:"powerState,omitempty"`
	MachineType      string           `json:"machineType,omitempty"`
	Timezone         string           `json:"hardwareClockTimezone,omitempty"`
	Cluster          *v4Reference     `json:"cluster,omitempty"`
	Project          *v4Reference     `json:"project,omitempty"`
	ProjectExtID     string           `json:"projectExtId,omitempty"`
	Categories       []v4Reference    `json:"categories,omitempty"`
	CustomAttributes []string         `json:"customAttributes,omitempty"`
	Boot             *v4Boot          `json:"bootConfig,omitempty"`
	Disks            []v4Disk         `json:"disks,omitempty"`
	CDROMs           []v4Disk         `json:"cdRoms,omitempty"`
	NICs             []v4NIC          `json:"nics,omitempty"`
	GPUs             []v4GPU          `json:"gpus,omitempty"`
	Customization    *v4Customization `json:"guestCustomization,omitempty"`

	BootMember       unmodelled `json:"$bootConfigItemDiscriminator,omitempty"`
	APC              unmodelled `json:"apcConfig,omitempty"`
	Branding         unmodelled `json:"isBrandingEnabled,omitempty"`
	CPUHotplug       unmodelled `json:"isCpuHotplugEnabled,omitempty"`
	CPUPassthrough   unmodelled `json:"isCpuPassthroughEnabled,omitempty"`
	GPUConsole       unmodelled `json:"isGpuConsoleEnabled,omitempty"`
	IsAgent          unmodelled `json:"isAgentVm,omitempty"`
	MemoryOvercommit unmodelled `json:"isMemoryOvercommitEnabled,omitempty"`
	SCSIController   unmodelled `json:"isScsiControllerEnabled,omitempty"`
	SerialPorts      unmodelled `json:"serialPorts,omitempty"`
	Storage          unmodelled `json:"storageConfig,omitempty"`
	VGAConsole       unmodelled `json:"isVgaConsoleEnabled,omitempty"`
	VTPM             unmodelled `json:"vtpmConfig,omitempty"`
}

// v4Boot is a LegacyBoot or a UefiBoot.
type v4Boot struct {
	v4Object
	Order  []string `json:"bootOrder,omitempty"`
	Secure *bool    `json:"isSecureBootEnabled,omitempty"`

	Device       unmodelled `json:"bootDevice,omitempty"`
	DeviceMember unmodelled `json:"$bootDeviceItemDiscriminator,omitempty"`
	NVRAM        unmodelled `json:"nvramDevice,omitempty"`
}

// v4Disk is a Disk or a CdRom.
type v4Disk struct {
	v4Object
	ExtID         string         `json:"extId,omitempty"`
	Address       *v4DiskAddress `json:"diskAddress,omitempty"`
	Backing       *v4Backing     `json:"backingInfo,omitempty"`
	BackingMember unmodelled     `json:"$backingInfoItemDiscriminator,omitempty"`
}

type v4DiskAddress struct {
	v4Object
	Bus   string `json:"busType,omitempty"`
	Index *int64 `json:"index,omitempty"`
}

// v4Backing is a VmDisk or an ADSFVolumeGroupReference.
type v4Backing struct {
	v4Object
	SizeBytes   *int64         `json:"diskSizeBytes,omitempty"`
	Container   *v4Reference   `json:"storageContainer,omitempty"`
	Storage     *v4DiskStorage `json:"storageConfig,omitempty"`
	Source      *v4DataSource  `json:"dataSource,omitempty"`
	VolumeGroup string         `json:"volumeGroupExtId,omitempty"`
}

type v4DiskStorage struct {
	v4Object
	Flash bool `json:"isFlashModeEnabled"`
}

type v4DataSource struct {
	v4Object
	Reference       v4ImageReference `json:"reference"`
	ReferenceMember unmodelled       `json:"$referenceItemDiscriminator,omitempty"`
}

type v4ImageReference struct {
	v4Object
	ImageExtID string `json:"imageExtId"`
}

// v4NIC has each of its two parts twice. Later versions deprecate the first
// pair, and replies carry both.
type v4NIC struct {
	v4Object
	ExtID      string         `json:"extId,omitempty"`
	Backing    *v4NICBacking  `json:"backingInfo,omitempty"`
	Network    *v4NetworkInfo `json:"networkInfo,omitempty"`
	NICBacking *v4NICBacking  `json:"nicBackingInfo,omitempty"`
	NICNetwork *v4NetworkInfo `json:"nicNetworkInfo,omitempty"`

	BackingMember unmodelled `json:"$nicBackingInfoItemDiscriminator,omitempty"`
	NetworkMember unmodelled `json:"$nicNetworkInfoItemDiscriminator,omitempty"`
}

type v4NICBacking struct {
	v4Object
	MAC       string     `json:"macAddress,omitempty"`
	Connected *bool      `json:"isConnected,omitempty"`
	Model     unmodelled `json:"model,omitempty"`
	Queues    unmodelled `json:"numQueues,omitempty"`
}

type v4NetworkInfo struct {
	v4Object
	NICType  string       `json:"nicType,omitempty"`
	Subnet   *v4Reference `json:"subnet,omitempty"`
	IPv4     *v4IPv4Info  `json:"ipv4Info,omitempty"`
	Config   unmodelled   `json:"ipv4Config,omitempty"`
	VLANMode unmodelled   `json:"vlanMode,omitempty"`
}

type v4IPv4Info struct {
	v4Object
	Learned []v4IPAddress `json:"learnedIpAddresses"`
}

type v4IPAddress struct {
	v4Object
	Value string `json:"value"`
}

type v4GPU struct {
	v4Object
	DeviceID int64      `json:"deviceId"`
	Mode     string     `json:"mode"`
	Vendor   string     `json:"vendor"`
	Name     unmodelled `json:"name,omitempty"`
}

type v4Customization struct {
	v4Object
	Config       v4CloudInit `json:"config"`
	ConfigMember unmodelled  `json:"$configItemDiscriminator,omitempty"`
}

type v4CloudInit struct {
	v4Object
	Datasource   string      `json:"datasourceType,omitempty"`
	Metadata     string      `json:"metadata,omitempty"`
	Script       *v4UserData `json:"cloudInitScript,omitempty"`
	ScriptMember unmodelled  `json:"$cloudInitScriptItemDiscriminator,omitempty"`
}

type v4UserData struct {
	v4Object
	Value string `json:"value"`
}
