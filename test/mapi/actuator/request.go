package actuator

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	v3 "github.com/nutanix-cloud-native/prism-go-client/v3"
	machinev1 "github.com/openshift/api/machine/v1"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

func mebibytes(q resource.Quantity) int64 { return q.Value() >> 20 }

// builder turns a providerSpec into a request, and collects what is wrong with it.
type builder struct {
	*scope
	errs []error
}

func (b *builder) check(field string, err error) {
	if err != nil {
		b.errs = append(b.errs, fmt.Errorf("%s: %w", field, err))
	}
}

func (b *builder) atLeast(field string, value, least int64) *int64 {
	if value < least {
		b.check(field, fmt.Errorf("%d is below the minimum of %d", value, least))
	}
	return &value
}

func (s *scope) request(ctx context.Context, userData []byte) (*v3.VMIntentInput, error) {
	b, spec := &builder{scope: s}, s.spec
	cluster := b.resolve(ctx, "cluster", "cluster", spec.Cluster)
	resources := &v3.VMResources{
		PowerState:            new("ON"),
		HardwareClockTimezone: new("UTC"),
		NumSockets:            b.atLeast("vcpuSockets", int64(spec.VCPUSockets), 1),
		NumVcpusPerSocket:     b.atLeast("vcpusPerSocket", int64(spec.VCPUsPerSocket), 1),
		MemorySizeMib:         b.atLeast("memorySize in MiB", mebibytes(spec.MemorySize), 2<<10),
		BootConfig:            b.bootConfig(),
		GpuList:               b.gpus(ctx, ptr.Deref(cluster.UUID, "")),
		DiskList: []*v3.VMDisk{{
			DataSourceReference: b.resolve(ctx, "image", "image", spec.Image),
			DiskSizeMib:         b.atLeast("systemDiskSize in MiB", mebibytes(spec.SystemDiskSize), 20<<10),
		}},
		GuestCustomization: &v3.GuestCustomization{
			IsOverridable: new(true),
			CloudInit:     &v3.GuestCustomizationCloudInit{UserData: new(base64.StdEncoding.EncodeToString(userData))},
		},
	}
	b.atLeast("number of subnets", int64(len(spec.Subnets)), 1)
	for _, subnet := range spec.Subnets {
		resources.NicList = append(resources.NicList, &v3.VMNic{SubnetReference: b.resolve(ctx, "subnets", "subnet", subnet)})
	}
	for _, disk := range spec.DataDisks {
		resources.DiskList = append(resources.DiskList, b.dataDisk(ctx, disk))
	}
	metadata := &v3.Metadata{Kind: new("vm"), SpecVersion: new(int64(1)), Categories: b.categories(ctx)}
	if spec.Project.Type != "" {
		metadata.ProjectReference = b.resolve(ctx, "project", "project", spec.Project)
	}
	return &v3.VMIntentInput{
		Metadata: metadata,
		Spec:     &v3.VM{Name: &s.machine.Name, ClusterReference: cluster, Resources: resources},
	}, errors.Join(b.errs...)
}

func (b *builder) bootConfig() *v3.VMBootConfig {
	switch b.spec.BootType {
	case "":
	case machinev1.NutanixLegacyBoot:
		return &v3.VMBootConfig{BootType: new("LEGACY"), BootDeviceOrderList: []*string{new("CDROM"), new("DISK"), new("NETWORK")}}
	case machinev1.NutanixUEFIBoot:
		return &v3.VMBootConfig{BootType: new("UEFI")}
	case machinev1.NutanixSecureBoot:
		// Prism's specification asks for the machine type Q35 too. MAPI sends none.
		return &v3.VMBootConfig{BootType: new("SECURE_BOOT")}
	default:
		b.check("bootType", fmt.Errorf("%q is unknown", b.spec.BootType))
	}
	return nil
}

func (b *builder) dataDisk(ctx context.Context, in machinev1.NutanixVMDisk) *v3.VMDisk {
	disk := &v3.VMDisk{DiskSizeMib: b.atLeast("dataDisks.diskSize in MiB", mebibytes(in.DiskSize), 1<<10)}
	if p := in.DeviceProperties; p != nil {
		disk.DeviceProperties = &v3.VMDiskDeviceProperties{
			DeviceType:  new(strings.ToUpper(string(p.DeviceType))),
			DiskAddress: &v3.DiskAddress{AdapterType: new(string(p.AdapterType)), DeviceIndex: b.atLeast("dataDisks.deviceIndex", int64(p.DeviceIndex), 0)},
		}
	}
	if c := in.StorageConfig; c != nil {
		disk.StorageConfig = &v3.VMStorageConfig{}
		if c.DiskMode == machinev1.NutanixDiskModeFlash {
			disk.StorageConfig.FlashMode = "ON" // The specification says ENABLED.
		}
		if c.StorageContainer != nil && c.StorageContainer.UUID != nil {
			disk.StorageConfig.StorageContainerReference = &v3.StorageContainerReference{Kind: "storage_container", UUID: *c.StorageContainer.UUID}
		}
	}
	if in.DataSource != nil {
		disk.DataSourceReference = b.resolve(ctx, "dataDisks.dataSource", "image", *in.DataSource)
	}
	return disk
}

// categories keeps the last value of a key, and adds the installer's category
// only if Prism has it.
func (b *builder) categories(ctx context.Context) map[string]string {
	all := map[string]string{}
	for _, c := range b.spec.Categories {
		_, err := b.prism.GetCategoryValue(ctx, c.Key, c.Value)
		b.check("categories", err)
		all[c.Key] = c.Value
	}
	key := "kubernetes-io-cluster-" + b.machine.Labels[machinev1beta1.MachineClusterIDLabel]
	if _, err := b.prism.GetCategoryValue(ctx, key, "owned"); err == nil {
		all[key] = "owned"
	}
	return all
}

// gpus takes the first unused match for each, without counting devices.
func (b *builder) gpus(ctx context.Context, clusterUUID string) []*v3.VMGpu {
	if len(b.spec.GPUs) == 0 {
		return nil
	}
	hosts, err := b.prism.ListAllHost(ctx)
	if err != nil {
		b.check("gpus", err)
		return nil
	}
	var devices []*v3.GPU
	for _, h := range hosts.Entities {
		if h.Status.ClusterReference != nil && h.Status.ClusterReference.UUID == clusterUUID {
			devices = append(devices, h.Status.Resources.GPUList...)
		}
	}
	var gpus []*v3.VMGpu
	for _, want := range b.spec.GPUs {
		gpu, err := unusedGPU(devices, want)
		b.check("gpus", err)
		gpus = append(gpus, gpu)
	}
	return gpus
}

func unusedGPU(devices []*v3.GPU, want machinev1.NutanixGPU) (*v3.VMGpu, error) {
	for _, d := range devices {
		matches := d.Name == ptr.Deref(want.Name, "")
		if want.Type == machinev1.NutanixGPUIdentifierDeviceID {
			matches = ptr.Deref(d.DeviceID, 0) == int64(ptr.Deref(want.DeviceID, -1))
		}
		if matches && d.Status == "UNUSED" {
			return &v3.VMGpu{DeviceID: d.DeviceID, Mode: &d.Mode, Vendor: &d.Vendor}, nil
		}
	}
	return nil, errors.New("no unused GPU matches")
}
