package convert

import (
	"cmp"
	"encoding/json"
	"math"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// toProviderSpec is providerSpec reversed. The machine's spec and the VM's are
// at the same path, each in its own object.
func (c *conversion) toProviderSpec(machine *clusterv1.MachineSpec, vm *infrav1.NutanixMachineSpec, path *field.Path) mapiv1beta1.ProviderSpec {
	userData := ptr.Deref(machine.Bootstrap.DataSecretName, "")
	if userData == "" {
		c.fail(path.Child("bootstrap", "dataSecretName"), "is required: the Machine API has no bootstrap providers")
	}
	c.noEquivalent(vm.BootstrapRef != nil, path.Child("bootstrapRef"))

	out := mapiv1.NutanixMachineProviderConfig{
		TypeMeta:          metav1.TypeMeta{APIVersion: mapiv1.GroupVersion.String(), Kind: providerConfigKind},
		VCPUSockets:       vm.VCPUSockets,
		VCPUsPerSocket:    vm.VCPUsPerSocket,
		MemorySize:        vm.MemorySize,
		SystemDiskSize:    vm.SystemDiskSize,
		GPUs:              c.toGPUs(vm.GPUs, path.Child("gpus")),
		DataDisks:         c.toDataDisks(vm.DataDisks, path.Child("dataDisks")),
		UserDataSecret:    &corev1.LocalObjectReference{Name: userData},
		CredentialsSecret: &corev1.LocalObjectReference{Name: cmp.Or(ptr.Deref(vm.CredentialsSecret, infrav1.LocalReference{}).Name, names.DefaultCredentialsSecret)},
	}
	c.toPlacement(machine.FailureDomain, vm, &out, path)
	if vm.Image != nil {
		out.Image = toIdentifier(*vm.Image)
	} else {
		c.fail(path.Child("image"), "is required: the Machine API has no imageLookup")
	}
	if vm.Project != nil {
		out.Project = toIdentifier(*vm.Project)
	}
	for mapi, capi := range bootTypes {
		if capi == vm.BootType {
			out.BootType = mapi
		}
	}
	for i, category := range vm.AdditionalCategories {
		if min(len(category.Key), len(category.Value)) == 0 || max(len(category.Key), len(category.Value)) > maxCategoryLength {
			c.fail(path.Child("additionalCategories").Index(i), "the Machine API needs a key and a value of 1 to %d characters", maxCategoryLength)
		}
		out.Categories = append(out.Categories, mapiv1.NutanixCategory{Key: category.Key, Value: category.Value})
	}

	raw, err := json.Marshal(&out)
	if err != nil {
		c.fail(path, "%v", err)
	}
	return mapiv1beta1.ProviderSpec{Value: &runtime.RawExtension{Raw: raw}}
}

// toPlacement fills in the cluster and subnets even beside a failure domain:
// the Machine API ignores them then, but its webhook wants them.
func (c *conversion) toPlacement(domain string, vm *infrav1.NutanixMachineSpec, out *mapiv1.NutanixMachineProviderConfig, path *field.Path) {
	out.Cluster = toIdentifier(vm.Cluster)
	for _, subnet := range vm.Subnets {
		out.Subnets = append(out.Subnets, toIdentifier(subnet))
	}
	if domain == "" {
		if vm.Cluster.Type == "" || len(vm.Subnets) == 0 {
			c.fail(path, "needs a failure domain, or a cluster and a subnet")
		}
		return
	}
	out.FailureDomain = &mapiv1.NutanixFailureDomainReference{Name: domain}
	for _, known := range definedDomains(c.Infrastructure) {
		if failureDomainName(known.Name) == domain {
			out.FailureDomain.Name = known.Name
			out.Cluster, out.Subnets = placement(known)
		}
	}
	// The domain may be gone from Infrastructure while its machines run on.
	if out.Cluster.Type == "" || len(out.Subnets) == 0 {
		out.Cluster = toIdentifier(byName(domain))
		out.Subnets = []mapiv1.NutanixResourceIdentifier{out.Cluster}
	}
}

func toIdentifier(in infrav1.NutanixResourceIdentifier) mapiv1.NutanixResourceIdentifier {
	switch in.Type {
	case infrav1.NutanixIdentifierUUID:
		return mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierUUID, UUID: &in.UUID}
	case infrav1.NutanixIdentifierName:
		return mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierName, Name: &in.Name}
	}
	return mapiv1.NutanixResourceIdentifier{}
}

func (c *conversion) toGPUs(in []infrav1.NutanixGPU, path *field.Path) []mapiv1.NutanixGPU {
	var out []mapiv1.NutanixGPU
	for i, gpu := range in {
		switch id := ptr.Deref(gpu.DeviceID, math.MaxInt64); {
		case gpu.Type == infrav1.NutanixGPUIdentifierName && gpu.Name != "":
			out = append(out, mapiv1.NutanixGPU{Type: mapiv1.NutanixGPUIdentifierName, Name: &gpu.Name})
		case gpu.Type == infrav1.NutanixGPUIdentifierDeviceID && id >= math.MinInt32 && id <= math.MaxInt32:
			out = append(out, mapiv1.NutanixGPU{Type: mapiv1.NutanixGPUIdentifierDeviceID, DeviceID: ptr.To(int32(id))})
		default:
			c.fail(path.Index(i), "needs a name, or a deviceID that fits 32 bits, as its type says")
		}
	}
	return out
}
