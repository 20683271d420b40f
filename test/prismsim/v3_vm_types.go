package prismsim

type v3VM = v3Entity[v3VMSpec, v3VMStatus]

type v3VMSpec struct {
	Name             string         `json:"name"`
	Description      string         `json:"description,omitempty"`
	Cluster          *v3Reference   `json:"cluster_reference,omitempty"`
	Resources        *v3VMResources `json:"resources"`
	AvailabilityZone unmodelled     `json:"availability_zone_reference,omitempty"`
}

type v3VMStatus struct {
	Name        string                 `json:"name"`
	Description string                 `json:"description,omitempty"`
	State       string                 `json:"state"`
	Messages    []v3Message            `json:"message_list,omitempty"`
	Cluster     *v3Reference           `json:"cluster_reference,omitempty"`
	Resources   v3VMResourcesStatus    `json:"resources"`
	Execution   *v3Execution[[]string] `json:"execution_context,omitempty"`
}

type v3VMResourcesStatus struct {
	v3VMResources
	HypervisorType string `json:"hypervisor_type,omitempty"`
}

type v3VMResources struct {
	Sockets        *int64           `json:"num_sockets,omitempty"`
	CoresPerSocket *int64           `json:"num_vcpus_per_socket,omitempty"`
	ThreadsPerCore *int64           `json:"num_threads_per_core,omitempty"`
	MemoryMiB      *int64           `json:"memory_size_mib,omitempty"`
	PowerState     string           `json:"power_state,omitempty"`
	MachineType    string           `json:"machine_type,omitempty"`
	Timezone       string           `json:"hardware_clock_timezone,omitempty"`
	BIOSUUID       string           `json:"bios_uuid,omitempty"`
	Boot           *v3Boot          `json:"boot_config,omitempty"`
	Disks          []v3Disk         `json:"disk_list,omitzero"`
	NICs           []v3NIC          `json:"nic_list,omitzero"`
	GPUs           []v3GPU          `json:"gpu_list,omitzero"`
	Customization  *v3Customization `json:"guest_customization,omitempty"`

	APC                    unmodelled `json:"apc_config,omitempty"`
	CPUPassthrough         unmodelled `json:"enable_cpu_passthrough,omitempty"`
	DisableBranding        unmodelled `json:"disable_branding,omitempty"`
	GenerationUUID         unmodelled `json:"generation_uuid,omitempty"`
	GPUConsole             unmodelled `json:"gpu_console_enabled,omitempty"`
	GuestOSID              unmodelled `json:"guest_os_id,omitempty"`
	GuestTools             unmodelled `json:"guest_tools,omitempty"`
	HardPinned             unmodelled `json:"is_vcpu_hard_pinned,omitempty"`
	HardwareVirtualization unmodelled `json:"hardware_virtualization_enabled,omitempty"`
	IsAgent                unmodelled `json:"is_agent_vm,omitempty"`
	MemoryOvercommit       unmodelled `json:"memory_overcommit_enabled,omitempty"`
	Parent                 unmodelled `json:"parent_reference,omitempty"`
	PowerMechanism         unmodelled `json:"power_state_mechanism,omitempty"`
	SerialPorts            unmodelled `json:"serial_port_list,omitempty"`
	Storage                unmodelled `json:"storage_config,omitempty"`
	VGAConsole             unmodelled `json:"vga_console_enabled,omitempty"`
	VNUMA                  unmodelled `json:"vnuma_config,omitempty"`
	VTPM                   unmodelled `json:"vtpm_config,omitempty"`
}

type v3Boot struct {
	Type   string     `json:"boot_type,omitempty"`
	Order  []string   `json:"boot_device_order_list,omitempty"`
	Device unmodelled `json:"boot_device,omitempty"`
	Source unmodelled `json:"data_source_reference,omitempty"`
}

type v3Disk struct {
	UUID        string         `json:"uuid,omitempty"`
	SizeMiB     *int64         `json:"disk_size_mib,omitempty"`
	SizeBytes   *int64         `json:"disk_size_bytes,omitempty"`
	Source      *v3Reference   `json:"data_source_reference,omitempty"`
	Device      *v3Device      `json:"device_properties,omitempty"`
	Storage     *v3DiskStorage `json:"storage_config,omitempty"`
	VolumeGroup *v3Reference   `json:"volume_group_reference,omitempty"`
}

type v3Device struct {
	Type    string         `json:"device_type,omitempty"`
	Address *v3DiskAddress `json:"disk_address,omitempty"`
}

type v3DiskAddress struct {
	Adapter string `json:"adapter_type"`
	Index   *int64 `json:"device_index"`
}

type v3DiskStorage struct {
	FlashMode string       `json:"flash_mode,omitempty"`
	Container *v3Reference `json:"storage_container_reference,omitempty"`
}

type v3NIC struct {
	UUID      string       `json:"uuid,omitempty"`
	Type      string       `json:"nic_type,omitempty"`
	MAC       string       `json:"mac_address,omitempty"`
	Subnet    *v3Reference `json:"subnet_reference,omitempty"`
	Endpoints []v3Endpoint `json:"ip_endpoint_list,omitzero"`
	Connected *bool        `json:"is_connected,omitempty"`

	Model    unmodelled `json:"model,omitempty"`
	Queues   unmodelled `json:"num_queues,omitempty"`
	Trunked  unmodelled `json:"trunked_vlan_list,omitempty"`
	VLANMode unmodelled `json:"vlan_mode,omitempty"`
}

type v3Endpoint struct {
	IP   string `json:"ip"`
	Type string `json:"type,omitempty"`
}

type v3GPU struct {
	DeviceID int64  `json:"device_id"`
	Mode     string `json:"mode"`
	Vendor   string `json:"vendor"`
}

type v3Customization struct {
	Overridable bool         `json:"is_overridable"`
	CloudInit   *v3CloudInit `json:"cloud_init,omitempty"`
	Sysprep     unmodelled   `json:"sysprep,omitempty"`
}

type v3CloudInit struct {
	UserData  string     `json:"user_data,omitempty"`
	MetaData  string     `json:"meta_data,omitempty"`
	KeyValues unmodelled `json:"custom_key_values,omitempty"`
}
