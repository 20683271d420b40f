package convert

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"unicode"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/decode"
	"github.com/capibridge/capibridge/pkg/internal/placeholder"
	"github.com/capibridge/capibridge/pkg/internal/uuids"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

const (
	providerConfigKind = "NutanixMachineProviderConfig"
	maxCategoryLength  = 64
	mebibyte           = 1 << 20
)

var bootTypes = map[mapiv1.NutanixBootType]infrav1.NutanixBootType{
	"":                       "",
	mapiv1.NutanixLegacyBoot: infrav1.NutanixBootTypeLegacy,
	mapiv1.NutanixUEFIBoot:   infrav1.NutanixBootTypeUEFI,
	mapiv1.NutanixSecureBoot: infrav1.NutanixBootTypeSecureBoot,
}

// IsNutanix says whether a providerSpec is for Nutanix. The Machine API never
// looks at the kind, so a field that only Nutanix has counts too.
func IsNutanix(spec mapiv1beta1.ProviderSpec) bool {
	_, ok := providerKind(rawValue(spec))
	return ok
}

func providerKind(raw []byte) (kind string, nutanix bool) {
	var probe struct {
		Kind           string          `json:"kind"`
		VCPUSockets    json.RawMessage `json:"vcpuSockets"`
		SystemDiskSize json.RawMessage `json:"systemDiskSize"`
	}
	_ = json.Unmarshal(raw, &probe) // What cannot be read is not Nutanix's.
	return probe.Kind, probe.Kind == providerConfigKind || probe.VCPUSockets != nil || probe.SystemDiskSize != nil
}

func rawValue(spec mapiv1beta1.ProviderSpec) []byte {
	if spec.Value == nil {
		return nil
	}
	raw, _ := spec.Value.MarshalJSON() // It fails for content that is not JSON, which is then absent.
	return raw
}

// settings is the content of a providerSpec, by where Cluster API keeps it.
type settings struct {
	vm             infrav1.NutanixMachineSpec
	userDataSecret string
	failureDomain  string
}

func (c *conversion) providerSpec(spec mapiv1beta1.ProviderSpec, path *field.Path) settings {
	raw := rawValue(spec)
	switch kind, ok := providerKind(raw); {
	case !ok && kind == "":
		c.fail(path, "must hold a %s", providerConfigKind)
		return settings{}
	case !ok:
		c.fail(path.Child("kind"), "%s is for another platform; only %s converts", kind, providerConfigKind)
		return settings{}
	}
	var in mapiv1.NutanixMachineProviderConfig
	unknown, unreadable := decode.Decoder{FoldCase: true}.Decode(raw, &in, path)
	switch {
	case c.running:
		c.warnings = slices.Concat(c.warnings, fieldErrors(unknown), fieldErrors(unreadable))
	case c.AllowUnknownFields:
		c.warnings, c.unreadable = append(c.warnings, fieldErrors(unknown)...), append(c.unreadable, unreadable...)
	default:
		c.unreadable = slices.Concat(c.unreadable, unknown, unreadable)
	}

	out := settings{userDataSecret: c.secretName(in.UserDataSecret, names.DefaultUserDataSecret, path.Child("userDataSecret"))}
	vm := &out.vm
	if in.FailureDomain != nil && in.FailureDomain.Name != "" {
		// The Machine API ignores the inline cluster and subnets then.
		out.failureDomain = c.failureDomain(in.FailureDomain.Name, path.Child("failureDomain", "name"))
	} else {
		vm.Cluster = c.identifier(in.Cluster, path.Child("cluster"))
		vm.Subnets = c.subnets(in.Subnets, path.Child("subnets"))
	}
	vm.Image = ptr.To(c.identifier(in.Image, path.Child("image")))
	vm.VCPUSockets = c.count(in.VCPUSockets, path.Child("vcpuSockets"))
	vm.VCPUsPerSocket = c.count(in.VCPUsPerSocket, path.Child("vcpusPerSocket"))
	vm.MemorySize = c.size(in.MemorySize, vmspec.MinMemoryGiB, path.Child("memorySize"))
	vm.SystemDiskSize = c.size(in.SystemDiskSize, vmspec.MinSystemDiskGiB, path.Child("systemDiskSize"))

	var known bool
	if vm.BootType, known = bootTypes[in.BootType]; !known {
		c.cannotCreate(path.Child("bootType"), "%s", invalid(string(in.BootType), "Legacy, UEFI or SecureBoot"))
	}
	if in.Project.Type != "" {
		vm.Project = ptr.To(c.identifier(in.Project, path.Child("project")))
	} else if ptr.Deref(in.Project.Name, "")+ptr.Deref(in.Project.UUID, "") != "" {
		c.warn(path.Child("project"), "has no type, so it is ignored, as in the Machine API")
	}
	vm.AdditionalCategories = c.categories(in.Categories, path.Child("categories"))
	vm.GPUs = c.gpus(in.GPUs, path.Child("gpus"))
	vm.DataDisks = c.dataDisks(in.DataDisks, vm.BootType, path.Child("dataDisks"))
	if name := c.secretName(in.CredentialsSecret, names.DefaultCredentialsSecret, path.Child("credentialsSecret")); name != names.DefaultCredentialsSecret {
		vm.CredentialsSecret = &infrav1.LocalReference{Name: name}
	}
	return out
}

func (c *conversion) secretName(ref *corev1.LocalObjectReference, fallback string, path *field.Path) string {
	if ref == nil {
		return fallback
	}
	if len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
		c.cannotCreate(path.Child("name"), "%s", invalid(ref.Name, "the name of a Secret"))
		return fallback
	}
	return ref.Name
}

func (c *conversion) identifier(in mapiv1.NutanixResourceIdentifier, path *field.Path) infrav1.NutanixResourceIdentifier {
	name, uuid := ptr.Deref(in.Name, ""), ptr.Deref(in.UUID, "")
	switch {
	case in.Type == mapiv1.NutanixIdentifierName && name != "":
		c.warnOfOddName(name, path.Child("name"))
		return byName(name)
	case in.Type == mapiv1.NutanixIdentifierUUID && uuids.Valid(uuid):
		return infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierUUID, UUID: uuid}
	case in.Type == mapiv1.NutanixIdentifierUUID && uuid != "":
		c.notUUID(path.Child("uuid"), uuid)
	case in.Type == mapiv1.NutanixIdentifierName || in.Type == mapiv1.NutanixIdentifierUUID:
		c.cannotCreate(path.Child(string(in.Type)), "is required when type is %s", in.Type)
	case in.Type == "" && name+uuid == "":
		c.cannotCreate(path, "is required")
	default:
		c.cannotCreate(path.Child("type"), "%s", invalid(string(in.Type), "uuid or name"))
	}
	return byName("unknown")
}

func (c *conversion) warnOfPlaceholder(text string, path *field.Path) {
	if placeholder.Likely(text) {
		c.warn(path, "%q looks like a placeholder", text)
	}
}

// warnOfOddName is for a name that Prism matches exactly, where a pasted no-break space would be hard to find.
func (c *conversion) warnOfOddName(name string, path *field.Path) {
	c.warnOfPlaceholder(name, path)
	if name != strings.TrimSpace(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		c.warn(path, "%q has a hidden character, or a space at one end, and Prism must have exactly that name", name)
	}
}

func byName(name string) infrav1.NutanixResourceIdentifier {
	return infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: name}
}

// subnets keeps the order: the first subnet is the primary NIC's.
func (c *conversion) subnets(in []mapiv1.NutanixResourceIdentifier, path *field.Path) []infrav1.NutanixResourceIdentifier {
	switch {
	case len(in) == 0:
		c.cannotCreate(path, "needs at least one subnet")
		return []infrav1.NutanixResourceIdentifier{byName("unknown")}
	case len(in) > vmspec.MaxSubnets:
		c.cannotCreate(path, "has %d subnets; the most is %d", len(in), vmspec.MaxSubnets)
		in = in[:vmspec.MaxSubnets]
	}
	var out []infrav1.NutanixResourceIdentifier
	for i, subnet := range in {
		before := len(c.errs)
		id := c.identifier(subnet, path.Index(i))
		if !slices.Contains(out, id) {
			out = append(out, id)
		} else if len(c.errs) == before {
			c.cannotCreate(path.Index(i), "lists subnet %s again", id)
		}
	}
	return out
}

func (c *conversion) count(n int32, path *field.Path) int32 {
	if n < 1 {
		c.cannotCreate(path, "is required, and must be at least 1")
	}
	return max(n, 1)
}

// size rounds down to whole MiB, as the Machine API does, and so gives one spelling for each size.
func (c *conversion) size(q resource.Quantity, minimumGiB int64, path *field.Path) resource.Quantity {
	minimum := *resource.NewQuantity(minimumGiB<<30, resource.BinarySI)
	switch {
	case q.IsZero():
		c.cannotCreate(path, "is required, and must be at least %s", minimum.String())
	case q.Cmp(minimum) < 0 && strings.Trim(q.String(), "0123456789k") == "":
		c.cannotCreate(path, "%d means bytes, and is below the %s minimum; add a unit such as Mi or Gi", q.Value(), minimum.String())
	case q.Cmp(minimum) < 0:
		c.cannotCreate(path, "%s is below the %s minimum", q.String(), minimum.String())
	case q.CmpInt64(math.MaxInt64/2) > 0:
		c.cannotCreate(path, "%s is too large", q.String())
	default:
		minimum = q
	}
	return resource.MustParse(resource.NewQuantity(minimum.Value()/mebibyte*mebibyte, resource.BinarySI).String())
}

func (c *conversion) categories(in []mapiv1.NutanixCategory, path *field.Path) []infrav1.NutanixCategoryIdentifier {
	var out []infrav1.NutanixCategoryIdentifier
	values := map[string][]string{}
	for i, category := range in {
		switch earlier := values[category.Key]; {
		case category.Key == "" || len(category.Key) > maxCategoryLength:
			c.cannotCreate(path.Index(i).Child("key"), "must have 1 to %d characters", maxCategoryLength)
			continue
		case category.Value == "" || len(category.Value) > maxCategoryLength:
			c.cannotCreate(path.Index(i).Child("value"), "must have 1 to %d characters", maxCategoryLength)
			continue
		case slices.Contains(earlier, category.Value):
			continue
		case len(earlier) > 0:
			c.warn(path.Index(i), "%s has several values; new VMs get them all, where the Machine API gives only the last", category.Key)
		}
		c.warnOfOddName(category.Key, path.Index(i).Child("key"))
		c.warnOfOddName(category.Value, path.Index(i).Child("value"))
		values[category.Key] = append(values[category.Key], category.Value)
	}
	// Of repeats the last stays, so that the Machine API's winner is the same on the way back.
	for _, category := range slices.Backward(in) {
		if at := slices.Index(values[category.Key], category.Value); at >= 0 {
			values[category.Key] = slices.Delete(values[category.Key], at, at+1)
			out = append(out, infrav1.NutanixCategoryIdentifier{Key: category.Key, Value: category.Value})
		}
	}
	slices.Reverse(out)
	return out
}

func (c *conversion) gpus(in []mapiv1.NutanixGPU, path *field.Path) []infrav1.NutanixGPU {
	var out []infrav1.NutanixGPU
	for i, gpu := range in {
		switch {
		case gpu.Type == mapiv1.NutanixGPUIdentifierName && ptr.Deref(gpu.Name, "") != "":
			c.warnOfOddName(*gpu.Name, path.Index(i).Child("name"))
			out = append(out, infrav1.NutanixGPU{Type: infrav1.NutanixGPUIdentifierName, Name: *gpu.Name})
		case gpu.Type == mapiv1.NutanixGPUIdentifierName:
			c.cannotCreate(path.Index(i).Child("name"), "is required when type is Name")
		case gpu.Type == mapiv1.NutanixGPUIdentifierDeviceID && gpu.DeviceID != nil:
			out = append(out, infrav1.NutanixGPU{Type: infrav1.NutanixGPUIdentifierDeviceID, DeviceID: ptr.To(int64(*gpu.DeviceID))})
		case gpu.Type == mapiv1.NutanixGPUIdentifierDeviceID:
			c.cannotCreate(path.Index(i).Child("deviceID"), "is required when type is DeviceID")
		default:
			c.cannotCreate(path.Index(i).Child("type"), "%s", invalid(string(gpu.Type), "Name or DeviceID"))
		}
	}
	return out
}
