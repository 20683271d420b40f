package convert_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// TestMain fixes the seed. -rapid.seed and -rapid.checks still override it.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "500")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func one[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "choice") }

func maybe[T any](t *rapid.T, value T) *T { return one(t, nil, &value) }

func several[T any](t *rapid.T, least, most int, draw func(i int) T) []T {
	var out []T
	for i := range rapid.IntRange(least, most).Draw(t, "count") {
		out = append(out, draw(i))
	}
	return out
}

func entries(t *rapid.T, keys ...string) map[string]string {
	return rapid.MapOfN(rapid.SampledFrom(keys), rapid.SampledFrom([]string{"", "a", "true"}), 0, len(keys)).Draw(t, "entries")
}

func anIdentifier(t *rapid.T, i int) mapiv1.NutanixResourceIdentifier {
	uuid := fmt.Sprintf("%08x-0000-0000-0000-%012x", rapid.Uint32().Draw(t, "uuid"), i)
	name := fmt.Sprint(rapid.String().Draw(t, "name"), "|", i)
	if one(t, true, false) {
		return mapiv1.NutanixResourceIdentifier{Type: "uuid", UUID: &uuid, Name: maybe(t, name)}
	}
	return mapiv1.NutanixResourceIdentifier{Type: "name", Name: &name, UUID: maybe(t, uuid)}
}

func aSize(t *rapid.T) resource.Quantity {
	return resource.MustParse(fmt.Sprintf(one(t, "%dGi", "%dG", "%d000Mi", "%d.5Gi", "%d000000007", "%de9"), rapid.IntRange(22, 9000).Draw(t, "size")))
}

func aDisk(t *rapid.T) mapiv1.NutanixVMDisk {
	device := mapiv1.NutanixVMDiskDeviceProperties{DeviceType: "CDRom", AdapterType: one[mapiv1.NutanixDiskAdapterType](t, "IDE", "SATA"), DeviceIndex: one[int32](t, 0, 1, 7)}
	if one(t, true, false) {
		device.DeviceType, device.AdapterType = "Disk", one[mapiv1.NutanixDiskAdapterType](t, "SCSI", "IDE", "PCI", "SATA", "SPAPR")
	}
	return mapiv1.NutanixVMDisk{
		DiskSize: aSize(t), DeviceProperties: maybe(t, device), DataSource: maybe(t, anIdentifier(t, 0)),
		StorageConfig: maybe(t, mapiv1.NutanixVMStorageConfig{
			DiskMode:         one[mapiv1.NutanixDiskMode](t, "Standard", "Flash"),
			StorageContainer: maybe(t, mapiv1.NutanixStorageResourceIdentifier{Type: "uuid", UUID: ptr.To("3e9a64d0-52b8-4f13-9d6c-8a07c1f25b77")}),
		}),
	}
}

func aProviderSpec(t *rapid.T) mapiv1beta1.ProviderSpec {
	raw, err := json.Marshal(mapiv1.NutanixMachineProviderConfig{
		Cluster: anIdentifier(t, 0), Image: anIdentifier(t, 0),
		Subnets:     several(t, 1, 32, func(i int) mapiv1.NutanixResourceIdentifier { return anIdentifier(t, i) }),
		VCPUSockets: rapid.Int32Min(1).Draw(t, "sockets"), VCPUsPerSocket: rapid.Int32Min(1).Draw(t, "cores"),
		MemorySize: aSize(t), SystemDiskSize: aSize(t),
		BootType: one[mapiv1.NutanixBootType](t, "", "Legacy", "UEFI", "SecureBoot"),
		Project:  one(t, mapiv1.NutanixResourceIdentifier{}, anIdentifier(t, 0)),
		Categories: several(t, 0, 5, func(int) mapiv1.NutanixCategory {
			return mapiv1.NutanixCategory{Key: one(t, "a", "b"), Value: one(t, "x", "y", "0420")}
		}),
		GPUs: several(t, 0, 3, func(int) mapiv1.NutanixGPU {
			return mapiv1.NutanixGPU{Type: one[mapiv1.NutanixGPUIdentifierType](t, "Name", "DeviceID"), Name: ptr.To("T4"), DeviceID: ptr.To(rapid.Int32().Draw(t, "id"))}
		}),
		DataDisks:         several(t, 0, 4, func(int) mapiv1.NutanixVMDisk { return aDisk(t) }),
		UserDataSecret:    maybe(t, corev1.LocalObjectReference{Name: one(t, "worker-user-data", "other")}),
		CredentialsSecret: maybe(t, corev1.LocalObjectReference{Name: one(t, "nutanix-credentials", "other")}),
		FailureDomain:     maybe(t, mapiv1.NutanixFailureDomainReference{Name: one(t, "", "rack-a", "Rack_B")}),
	})
	if err != nil {
		t.Fatal(err)
	}
	return mapiv1beta1.ProviderSpec{Value: &runtime.RawExtension{Raw: raw}}
}

func aMachineSet(t *rapid.T) *mapiv1beta1.MachineSet {
	hooks := func() []mapiv1beta1.LifecycleHook {
		return several(t, 0, 3, func(i int) mapiv1beta1.LifecycleHook {
			return mapiv1beta1.LifecycleHook{Name: fmt.Sprint(rapid.StringMatching(`(example\.com/)?[A-Z][a-z_.-]{2}([a-z]{70})?`).Draw(t, "hook"), i), Owner: one(t, "me/you", "etcd")}
		})
	}
	labelKeys := []string{"team", "example.com/tier", "node-role.kubernetes.io/infra", "a.node-restriction.kubernetes.io/b", "node.cluster.x-k8s.io/c", "cluster.x-k8s.io/control-plane", names.MAPIOSLabel}
	set := &mapiv1beta1.MachineSet{ObjectMeta: metav1.ObjectMeta{
		Name: rapid.StringMatching(`[a-z]{1,20}([.-][a-z0-9]{25,40}){0,4}`).Draw(t, "set"), Namespace: names.MachineNamespace,
		Labels: entries(t, "team", "example.com/tier"),
		Annotations: entries(t, "note", "machine.openshift.io/cluster-api-autoscaler-node-group-min-size",
			"machine.openshift.io/cluster-api-autoscaler-node-group-max-size", "capacity.cluster-autoscaler.kubernetes.io/labels"),
	}}
	set.Spec.Replicas = maybe(t, rapid.Int32Min(0).Draw(t, "replicas"))
	set.Spec.MinReadySeconds = one[int32](t, 0, 30)
	set.Spec.DeletePolicy = one(t, "", "Random", "Newest", "Oldest")
	template := &set.Spec.Template
	template.Labels = entries(t, labelKeys...)
	usual := map[string]string{names.MAPIClusterLabel: "lab", names.MAPIMachineSetLabel: "set"}
	maps.Copy(template.Labels, usual)
	set.Spec.Selector = one(t, metav1.LabelSelector{MatchLabels: usual}, metav1.LabelSelector{MatchLabels: template.Labels}, metav1.LabelSelector{},
		metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: names.MAPIMachineSetLabel, Operator: "Exists"}}})
	template.Annotations = entries(t, "note", names.MAPIDeleteAnnotation, names.MAPILegacyDeleteAnnotation, names.MAPIExcludeDrainAnnotation, "node.cluster.x-k8s.io/d", "cluster.x-k8s.io/paused")
	template.Spec = mapiv1beta1.MachineSpec{
		ObjectMeta:     mapiv1beta1.ObjectMeta{Labels: entries(t, labelKeys...), Annotations: entries(t, "note", "node.cluster.x-k8s.io/d")},
		LifecycleHooks: mapiv1beta1.LifecycleHooks{PreDrain: hooks(), PreTerminate: hooks()},
		ProviderSpec:   aProviderSpec(t),
		Taints: several(t, 0, 4, func(int) corev1.Taint {
			return corev1.Taint{Key: one(t, "a", "node.kubernetes.io/b", "node-role.kubernetes.io/master"), Value: one(t, "", "x"), Effect: one[corev1.TaintEffect](t, "NoSchedule", "NoExecute")}
		}),
	}
	return set
}

// effect is what the Machine API does with a template, worked out without the converter.
func effect(g Gomega, template mapiv1beta1.MachineTemplateSpec) map[string]any {
	c := config(g, template.Spec)
	id := func(id *mapiv1.NutanixResourceIdentifier) string {
		switch {
		case id == nil || id.Type == "":
			return ""
		case id.Type == "uuid":
			return "uuid " + *id.UUID
		}
		return "name " + *id.Name
	}
	place := []string{ptr.Deref(c.FailureDomain, mapiv1.NutanixFailureDomainReference{}).Name}
	g.Expect(id(&c.Cluster)).NotTo(BeEmpty(), "the Machine API's webhook wants a cluster")
	g.Expect(c.Subnets).NotTo(BeEmpty(), "the Machine API's webhook wants a subnet")
	if place[0] == "" {
		place = append(place, id(&c.Cluster))
		for _, subnet := range c.Subnets {
			place = append(place, id(&subnet))
		}
	}
	categories, taints := map[string]string{}, map[string]string{}
	for _, category := range c.Categories {
		categories[category.Key] = category.Value
	}
	for _, taint := range slices.Backward(template.Spec.Taints) {
		taints[taint.Key+":"+string(taint.Effect)] = taint.Value
	}
	var devices []any
	for _, gpu := range c.GPUs {
		if gpu.Type == "Name" {
			devices = append(devices, *gpu.Name)
		} else {
			devices = append(devices, *gpu.DeviceID)
		}
	}
	for _, disk := range c.DataDisks {
		devices = append(devices, disk.DiskSize.Value()>>20, disk.DeviceProperties, disk.StorageConfig, id(disk.DataSource))
	}
	annotations := maps.Clone(template.Annotations)
	marked := annotations[names.MAPIDeleteAnnotation]+annotations[names.MAPILegacyDeleteAnnotation] != ""
	delete(annotations, names.MAPIDeleteAnnotation)
	delete(annotations, names.MAPILegacyDeleteAnnotation)
	return map[string]any{
		"place": place, "categories": categories, "devices": devices,
		"vm":          []any{id(&c.Image), id(&c.Project), c.VCPUSockets, c.VCPUsPerSocket, c.MemorySize.Value() >> 20, c.SystemDiskSize.Value() >> 20, c.BootType},
		"userData":    ptr.Deref(c.UserDataSecret, corev1.LocalObjectReference{Name: "worker-user-data"}),
		"credentials": ptr.Deref(c.CredentialsSecret, corev1.LocalObjectReference{Name: "nutanix-credentials"}),
		"hooks":       template.Spec.LifecycleHooks, "marked": marked, "providerID": template.Spec.ProviderID,
		"labels": template.Labels, "annotations": annotations, "node": template.Spec.ObjectMeta, "taints": taints,
	}
}

var unordered = []gocmp.Option{cmpopts.EquateEmpty(), cmpopts.SortSlices(func(a, b mapiv1beta1.LifecycleHook) bool { return a.Name < b.Name })}

func expectValid(g Gomega, labels, annotations map[string]string) {
	g.Expect(metavalidation.ValidateLabels(labels, field.NewPath("labels"))).To(BeEmpty())
	g.Expect(apivalidation.ValidateAnnotations(annotations, field.NewPath("annotations"))).To(BeEmpty())
}

func TestMachineSetRoundTripLosesNothing(t *testing.T) {
	options := convert.Options{Infrastructure: load[configv1.Infrastructure](t, "infrastructure.yaml", 0)}
	rapid.Check(t, func(t *rapid.T) {
		g, in := NewWithT(t), aMachineSet(t)
		untouched := in.DeepCopy()
		set, err := convert.MachineSet(in, options)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(in).To(Equal(untouched))
		g.Expect(convert.MachineSet(in, options)).To(Equal(set))
		expectValid(g, set.Deployment.Spec.Template.Labels, set.Deployment.Spec.Template.Annotations)

		// The objects go through JSON, as they do through an API server.
		stored := &convert.Set{}
		data, err := json.Marshal(set)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(json.Unmarshal(data, stored)).To(Succeed())
		back, err := convert.ToMachineSet(stored, options)
		g.Expect(err).NotTo(HaveOccurred())

		whole := func(s *mapiv1beta1.MachineSet) []any {
			return []any{s.ObjectMeta, ptr.Deref(s.Spec.Replicas, 1), s.Spec.MinReadySeconds, cmp.Or(s.Spec.DeletePolicy, "Random"), s.Spec.Selector, effect(g, s.Spec.Template)}
		}
		g.Expect(whole(back)).To(BeComparableTo(whole(in), unordered...))
		again, err := convert.MachineSet(back, options)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(again.Template).To(Equal(set.Template))
	})
}

func TestMachineRoundTripLosesNothing(t *testing.T) {
	infra := load[configv1.Infrastructure](t, "infrastructure.yaml", 0)
	rapid.Check(t, func(t *rapid.T) {
		g, set := NewWithT(t), aMachineSet(t)
		in, options := machineOf(set), convert.Options{Infrastructure: infra, Form: one(t, convert.Standalone, convert.Bridged)}
		pair, err := convert.Machine(in, options)
		g.Expect(err).NotTo(HaveOccurred())
		expectValid(g, pair.Machine.Labels, pair.Machine.Annotations)
		back, err := convert.ToMachine(pair, options)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(back.Name).To(Equal(in.Name))

		whole := func(m *mapiv1beta1.Machine) map[string]any {
			out := effect(g, mapiv1beta1.MachineTemplateSpec{ObjectMeta: mapiv1beta1.ObjectMeta{Labels: m.Labels, Annotations: m.Annotations}, Spec: m.Spec})
			if options.Form == convert.Bridged {
				// The twin keeps these.
				maps.DeleteFunc(out, func(key string, _ any) bool {
					return slices.Contains([]string{"labels", "annotations", "node", "taints"}, key)
				})
			}
			return out
		}
		g.Expect(whole(back)).To(BeComparableTo(whole(in), unordered...))

		// The bridge finds out-of-date machines by this equality.
		converted, err := convert.MachineSet(set, options)
		g.Expect(err).NotTo(HaveOccurred())
		pair.NutanixMachine.Spec.ProviderID = ""
		g.Expect(pair.NutanixMachine.Spec).To(Equal(converted.Template.Spec.Template.Spec))
	})
}

// A field that a newer OpenShift API adds would be read and then dropped in silence.
func TestNoMachineAPIFieldIsNew(t *testing.T) {
	for value, count := range map[any]int{
		new(mapiv1.NutanixMachineProviderConfig): 17, new(mapiv1.NutanixVMDisk): 4, new(mapiv1.NutanixVMDiskDeviceProperties): 3,
		new(mapiv1.NutanixVMStorageConfig): 2, new(mapiv1.NutanixGPU): 3, new(mapiv1beta1.MachineSpec): 6, new(mapiv1beta1.MachineSetSpec): 6,
	} {
		NewWithT(t).Expect(reflect.TypeOf(value).Elem().NumField()).To(Equal(count), "convert the new field of %T, and add it to the generators here", value)
	}
}
