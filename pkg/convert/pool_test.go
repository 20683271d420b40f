package convert_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capilabels "sigs.k8s.io/cluster-api/util/labels"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

const preDrain = clusterv1.PreDrainDeleteHookAnnotationPrefix

type (
	vmSpec          = infrav1.NutanixMachineSpec
	machineTemplate = clusterv1.MachineTemplateSpec
)

func annotate(key, value string) func(*machineTemplate, *vmSpec) {
	return func(m *machineTemplate, _ *vmSpec) {
		m.Annotations = labels.Merge(m.Annotations, labels.Set{key: value})
	}
}

func withDisk(disk infrav1.NutanixMachineVMDisk) func(*machineTemplate, *vmSpec) {
	disk.DiskSize = resource.MustParse("9Gi")
	return func(_ *machineTemplate, vm *vmSpec) { vm.DataDisks = []infrav1.NutanixMachineVMDisk{disk} }
}

// handEdits are things that people write in a pool, each with the end of the field that must be named if it has no exact form.
var handEdits = []struct {
	refused string
	edit    func(*machineTemplate, *vmSpec)
}{
	{"", func(*machineTemplate, *vmSpec) {}},
	{"", func(m *machineTemplate, _ *vmSpec) {
		m.Labels, m.Annotations = map[string]string{names.MAPIMachineSetLabel: "set"}, nil
	}},
	{"", func(m *machineTemplate, _ *vmSpec) { m.Labels["node-role.kubernetes.io/infra"] = "edited" }},
	{"", func(m *machineTemplate, _ *vmSpec) { m.Spec.Deletion.NodeDrainTimeoutSeconds = ptr.To[int32](60) }},
	{"", func(_ *machineTemplate, vm *vmSpec) { vm.MemorySize = resource.MustParse("17179869184") }},
	{"", annotate(names.NodeLabelsAnnotation, `{"node-role.kubernetes.io/web": "", "tier": "a"}`)},
	{"", annotate(names.NodeTaintsAnnotation, `[{"key": "tier", "effect": "NoSchedule"}]`)},
	{"", annotate(preDrain+"/backup", "velero")},
	{"/backup]", annotate(preDrain+"/backup", "")},
	{"/backup]", annotate(preDrain+"/backup", strings.Repeat("a", 513))},
	{"/db]", annotate(preDrain+"/db", "velero")},
	{"x-k8s.io]", annotate(preDrain, "velero")},
	{"node-labels][a]", annotate(names.NodeLabelsAnnotation, `{"a": "b c"}`)},
	{"metadata.annotations", annotate(names.NodeLabelsAnnotation, `{`)},
	{"spec.failureDomain", func(m *machineTemplate, _ *vmSpec) { m.Spec.FailureDomain = "made-by-hand" }},
	{"taints[0].propagation", func(m *machineTemplate, _ *vmSpec) {
		m.Spec.Taints = []clusterv1.MachineTaint{{Key: "a", Effect: "NoSchedule", Propagation: clusterv1.MachineTaintPropagationOnInitialization}}
	}},
	{"spec.memorySize", func(_ *machineTemplate, vm *vmSpec) { vm.MemorySize = resource.MustParse("16G") }},
	{"spec.systemDiskSize", func(_ *machineTemplate, vm *vmSpec) { vm.SystemDiskSize = resource.MustParse("10Gi") }},
	{"spec.providerID", func(_ *machineTemplate, vm *vmSpec) { vm.ProviderID = "nutanix://a" }},
	{"spec.imageLookup", func(_ *machineTemplate, vm *vmSpec) { vm.ImageLookup = &infrav1.NutanixImageLookup{BaseOS: "rhel"} }},
	{"spec.credentialsSecret", func(_ *machineTemplate, vm *vmSpec) {
		vm.CredentialsSecret = &infrav1.LocalReference{Name: names.DefaultCredentialsSecret}
	}},
	{"spec.cluster", func(m *machineTemplate, vm *vmSpec) {
		m.Spec.FailureDomain, vm.Subnets, vm.Cluster = "rack-a", nil, infrav1.NutanixResourceIdentifier{Type: "name", Name: "a"}
	}},
	{"spec.additionalCategories", func(_ *machineTemplate, vm *vmSpec) {
		vm.AdditionalCategories = slices.Repeat([]infrav1.NutanixCategoryIdentifier{{Key: "a", Value: "b"}}, 2)
	}},
	{"storageContainer.name", withDisk(infrav1.NutanixMachineVMDisk{
		StorageConfig: &infrav1.NutanixMachineVMStorageConfig{DiskMode: "Flash", StorageContainer: &infrav1.NutanixResourceIdentifier{Type: "name", Name: "a"}},
	})},
	{"dataDisks[0].deviceProperties.deviceIndex", withDisk(infrav1.NutanixMachineVMDisk{
		DeviceProperties: &infrav1.NutanixMachineVMDiskDeviceProperties{DeviceType: "Disk", AdapterType: "SCSI"},
	})},
}

// nodeEffect is what core and the operator do with a pool's template, worked out without the converter.
func nodeEffect(g Gomega, m machineTemplate) []any {
	encoded, err := names.DecodeNodeMetadata(m.Annotations)
	g.Expect(err).NotTo(HaveOccurred())
	withPrefix := func(prefix string) map[string]string {
		out := maps.Clone(m.Annotations)
		maps.DeleteFunc(out, func(key, _ string) bool { return !strings.HasPrefix(key, prefix) })
		return out
	}
	taints := map[corev1.Taint]bool{}
	for _, taint := range encoded.Taints {
		taints[taint] = true
	}
	for _, taint := range m.Spec.Taints {
		taints[corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}] = true
	}
	return []any{
		labels.Merge(encoded.Labels, capilabels.GetManagedLabels(m.Labels)), labels.Merge(encoded.Annotations, withPrefix("node.cluster.x-k8s.io/")),
		taints, withPrefix(preDrain), withPrefix(clusterv1.PreTerminateDeleteHookAnnotationPrefix), m.Spec.Bootstrap, m.Spec.FailureDomain,
	}
}

func TestAPoolGetsAnExactMachineSetOrTheFieldIsNamed(t *testing.T) {
	options := convert.Options{Infrastructure: load[configv1.Infrastructure](t, "infrastructure.yaml", 0)}
	bridged := convert.Options{Infrastructure: options.Infrastructure, Form: convert.Bridged}
	rapid.Check(t, func(t *rapid.T) {
		g, hand := NewWithT(t), one(t, handEdits...)
		pool, err := convert.MachineSet(aMachineSet(t), options)
		g.Expect(err).NotTo(HaveOccurred())
		machine, vm := &pool.Deployment.Spec.Template, &pool.Template.Spec.Template.Spec
		hand.edit(machine, vm)
		untouched := convert.Set{Deployment: pool.Deployment.DeepCopy(), Template: pool.Template.DeepCopy(), Warnings: pool.Warnings}

		set, err := convert.PoolToMachineSet(pool, bridged)
		g.Expect(*pool).To(Equal(untouched))
		if hand.refused != "" {
			g.Expect(err).To(ConsistOf(HaveField("Field", HaveSuffix(hand.refused))))
			return
		}
		g.Expect(err).NotTo(HaveOccurred())
		attached, err := convert.MachineSet(set, bridged)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(attached.Deployment.Name).To(Equal(pool.Deployment.Name))
		g.Expect(vmspec.Same(attached.Template.Spec.Template.Spec, *vm)).To(BeTrue())
		detached, err := convert.MachineSet(set, options)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(nodeEffect(g, detached.Deployment.Spec.Template)).To(BeComparableTo(nodeEffect(g, *machine), unordered...))
	})
}

// Argo CD would prune a MachineSet that bore the MachineDeployment's marks, and the bridge's are not the MachineSet's to have.
func TestAHandWrittenPoolsMachineSetBearsNoToolsMarks(t *testing.T) {
	g := NewWithT(t)
	pool, err := convert.MachineSet(plain(t), convert.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	pool.Deployment.ObjectMeta = metav1.ObjectMeta{
		Name:        pool.Deployment.Name,
		Labels:      map[string]string{"team": "a", "app.kubernetes.io/instance": "pools", "kustomize.toolkit.fluxcd.io/name": "pools", names.HandoverLabel: "a"},
		Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "a", names.PoolAnnotation: "a", clusterv1.RevisionAnnotation: "1"},
	}
	pool.Deployment.Spec.Template.Labels = nil
	set, err := convert.PoolToMachineSet(pool, convert.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(set.Spec.Selector.MatchLabels).To(Equal(map[string]string{names.MAPIClusterLabel: "lab-x7k2p", names.MAPIMachineSetLabel: set.Name}))
	g.Expect(set.Labels).To(Equal(map[string]string{"team": "a"}))
	g.Expect(set.Annotations).To(BeEmpty())
}
