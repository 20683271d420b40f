package installer

import (
	"cmp"
	"fmt"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

const workerPool = "worker"

// over returns m with the settings of top that are not zero. Lists are replaced whole.
func (m machinePool) over(top machinePool) machinePool {
	m.CPUs = cmp.Or(top.CPUs, m.CPUs)
	m.CoresPerSocket = cmp.Or(top.CoresPerSocket, m.CoresPerSocket)
	m.MemoryMiB = cmp.Or(top.MemoryMiB, m.MemoryMiB)
	m.OSDisk = cmp.Or(top.OSDisk, m.OSDisk)
	m.BootType = cmp.Or(top.BootType, m.BootType)
	m.Project = cmp.Or(top.Project, m.Project)
	m.Categories = firstList(top.Categories, m.Categories)
	m.GPUs = firstList(top.GPUs, m.GPUs)
	m.DataDisks = firstList(top.DataDisks, m.DataDisks)
	m.FailureDomains = firstList(top.FailureDomains, m.FailureDomains)
	return m
}

func firstList[T any](preferred, fallback []T) []T {
	if len(preferred) > 0 {
		return preferred
	}
	return fallback
}

func (c *installConfig) nutanix() nutanixPlatform {
	return ptr.Deref(c.Platform.Nutanix, nutanixPlatform{})
}

func (p *preparation) computePools(config *installConfig) []bridgev1.WorkerPool {
	var out []bridgev1.WorkerPool
	for i, compute := range firstList(config.Compute, []computePool{{}}) {
		where := fmt.Sprintf("%s: compute[%d]", config.source, i)
		compute.Name = cmp.Or(compute.Name, workerPool)
		if p.replaced(compute.Name) {
			continue
		}
		if compute.Architecture != "" && compute.Architecture != "amd64" {
			p.fail("%s.architecture: Nutanix runs only amd64, not %s", where, compute.Architecture)
		}
		if compute.Management == "ClusterAPI" {
			p.warn("%s.management: the installer refuses ClusterAPI on Nutanix; remove the field, which capibridge does not need", where)
		}
		replicas := ptr.Deref(cmp.Or(p.Workers, compute.Replicas), workerpool.DefaultReplicas)
		count := where + ".replicas"
		if config.fromAgentManifest {
			count = config.source + ": spec.provisionRequirements.workerAgents"
		}
		const again = "and Cluster API makes as many again; set it to 0 and give --workers to have only Cluster API's"
		switch {
		case p.Workers != nil || config.source == "":
		case replicas == 0:
			p.warn("%s: is 0, so pool %s starts empty; give --workers for Cluster API to make some", count, compute.Name)
		case p.Method == UPI:
			p.warn("%s: counts %d workers that you make by hand, %s", count, replicas, again)
		default:
			p.warn("%s: the installer waits for %d workers to boot its ISO, %s", count, replicas, again)
		}
		for _, pool := range p.computePool(config, compute, replicas, where) {
			out, p.sources[pool.Name] = append(out, pool), config.source
		}
	}
	return out
}

// computePool returns one pool, or one for each failure domain if their disks differ.
func (p *preparation) computePool(config *installConfig, compute computePool, replicas int32, where string) []bridgev1.WorkerPool {
	nutanix := config.nutanix()
	settings := nutanix.DefaultMachinePlatform.over(compute.Platform.Nutanix)
	where += ".platform.nutanix"
	if min(replicas, settings.CPUs, settings.CoresPerSocket, settings.MemoryMiB, settings.OSDisk.DiskSizeGiB) < 0 {
		p.fail("%s: replicas, cpus, coresPerSocket, memoryMiB and osDisk.diskSizeGiB must not be negative", where)
		return nil
	}
	pool := bridgev1.WorkerPool{
		Name: compute.Name, Replicas: &replicas, FailureDomains: settings.FailureDomains,
		VCPUSockets: settings.CPUs, VCPUsPerSocket: settings.CoresPerSocket,
		MemorySize: size(settings.MemoryMiB, 1<<20), SystemDiskSize: size(settings.OSDisk.DiskSizeGiB, 1<<30),
		BootType: settings.BootType, Project: settings.Project, Categories: settings.Categories, GPUs: settings.GPUs,
	}
	if nutanix.PreloadedOSImageName != "" {
		pool.Image = ptr.To(byName(nutanix.PreloadedOSImageName))
	}
	domains := firstList(settings.FailureDomains, []string{""})
	if len(domains) == 1 || !slices.ContainsFunc(settings.DataDisks, dataDisk.dependsOnDomain) {
		pool.DataDisks = p.dataDisks(settings.DataDisks, nutanix, domains[0], where)
		return []bridgev1.WorkerPool{pool}
	}
	var out []bridgev1.WorkerPool
	for i, domain := range domains {
		part := *pool.DeepCopy()
		part.Name, part.FailureDomains = fmt.Sprintf("%s-%d", pool.Name, i), []string{domain}
		part.Replicas = ptr.To(workerpool.Share(replicas, len(domains), i))
		part.DataDisks = p.dataDisks(settings.DataDisks, nutanix, domain, where)
		out = append(out, part)
	}
	return out
}

func size(count int32, unit int64) *resource.Quantity {
	if count == 0 {
		return nil
	}
	return resource.NewQuantity(int64(count)*unit, resource.BinarySI)
}

func (d dataDisk) dependsOnDomain() bool {
	return d.DataSourceImage != nil && d.DataSourceImage.ReferenceName != "" ||
		d.StorageConfig != nil && d.StorageConfig.StorageContainer != nil && d.StorageConfig.StorageContainer.ReferenceName != ""
}

func (p *preparation) dataDisks(disks []dataDisk, nutanix nutanixPlatform, domainName, where string) []mapiv1.NutanixVMDisk {
	var domain failureDomain
	if at := slices.IndexFunc(nutanix.FailureDomains, func(d failureDomain) bool { return d.Name == domainName }); at >= 0 {
		domain = nutanix.FailureDomains[at]
	}
	resolve := func(ref storageReference, among []storageReference, where string) storageReference {
		if ref.ReferenceName == "" || domainName == "" && ref.UUID+ref.Name != "" {
			return ref
		}
		for _, candidate := range among {
			if candidate.ReferenceName == ref.ReferenceName {
				return candidate
			}
		}
		p.fail("%s.referenceName: %q is not defined in failure domain %q", where, ref.ReferenceName, domainName)
		return ref
	}

	var out []mapiv1.NutanixVMDisk
	for i, disk := range disks {
		where := fmt.Sprintf("%s.dataDisks[%d]", where, i)
		converted := mapiv1.NutanixVMDisk{DiskSize: disk.DiskSize, DeviceProperties: disk.DeviceProperties}
		if storage := disk.StorageConfig; storage != nil {
			converted.StorageConfig = &mapiv1.NutanixVMStorageConfig{DiskMode: cmp.Or(storage.DiskMode, mapiv1.NutanixDiskModeStandard)}
			if storage.StorageContainer != nil {
				container := resolve(*storage.StorageContainer, domain.StorageContainers, where+".storageConfig.storageContainer")
				converted.StorageConfig.StorageContainer = &mapiv1.NutanixStorageResourceIdentifier{Type: mapiv1.NutanixIdentifierUUID, UUID: &container.UUID}
			}
		}
		if disk.DataSourceImage != nil {
			image := resolve(*disk.DataSourceImage, domain.DataSourceImages, where+".dataSourceImage")
			if converted.DataSource = ptr.To(byUUID(image.UUID)); image.UUID == "" {
				converted.DataSource = ptr.To(byName(image.Name))
			}
		}
		out = append(out, converted)
	}
	return out
}
