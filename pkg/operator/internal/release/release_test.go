package release

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	olmmanifests "github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const root = "../../../.."

func read(g *WithT, name string) string {
	data, err := os.ReadFile(filepath.Join(root, name))
	g.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// deployments returns the operator's, in its two forms, and the operands'.
func deployments() []appsv1.DeploymentSpec {
	w := operator(packaging.DefaultImage)
	specs := []appsv1.DeploymentSpec{w.Deployment().Spec, strategy(w).DeploymentSpecs[0].Spec}
	for _, stage := range components.Stages(components.Settings{Image: packaging.DefaultImage, PluralNames: true}) {
		for _, c := range stage.Components {
			if d, ok := c.Object.(*appsv1.Deployment); ok {
				specs = append(specs, d.Spec)
			}
		}
	}
	return specs
}

func TestTheCheckedInFilesAreCurrent(t *testing.T) {
	g, files := NewWithT(t), All(DefaultBundle)
	for name, data := range files {
		g.Expect(read(g, name) == string(data)).To(BeTrue(), "%s is stale: run make generate", name)
	}
	for _, folder := range Folders {
		g.Expect(fs.WalkDir(os.DirFS(root), folder, func(name string, entry fs.DirEntry, err error) error {
			g.Expect(entry.IsDir() || files[name] != nil).To(BeTrue(), "%s is not generated", name)
			return err
		})).To(Succeed())
	}
}

func TestThePayloadFollowsTheClusterVersionOperatorsRules(t *testing.T) {
	g := NewWithT(t)
	byKind := map[string]string{}
	for name, data := range payload() {
		if name == "manifests/image-references" {
			g.Expect(string(data)).To(ContainSubstring("name: " + packaging.DefaultImage))
			continue
		}
		var object metav1.PartialObjectMetadata
		g.Expect(yaml.Unmarshal(data, &object)).To(Succeed())
		g.Expect(name).To(MatchRegexp(`^manifests/0000_\d\d_capibridge_[a-z0-9_-]+\.yaml$`))
		g.Expect(object.Annotations).To(HaveKeyWithValue("include.release.openshift.io/self-managed-high-availability", "true"), name)
		g.Expect(strings.Contains(string(data), snapshot)).To(Equal(object.Kind == "Deployment" || object.Kind == "ClusterOperator"), name)
		byKind[object.Kind] = name
	}
	g.Expect(byKind).To(HaveKey("CredentialsRequest"))
	var order []string
	for _, kind := range strings.Fields("Namespace CustomResourceDefinition ClusterRoleBinding Deployment ClusterOperator ServiceMonitor") {
		order = append(order, byKind[kind])
	}
	g.Expect(slices.IsSorted(order)).To(BeTrue(), "%v", order)
}

func TestTheBundlePassesOLMsValidators(t *testing.T) {
	g := NewWithT(t)
	bundle, err := olmmanifests.GetBundleFromDir(filepath.Join(root, "bundle"))
	g.Expect(err).NotTo(HaveOccurred())
	validators := validation.DefaultBundleValidators.WithValidators(validation.OperatorHubV2Validator, validation.StandardCapabilitiesValidator,
		validation.StandardCategoriesValidator, validation.ObjectValidator, validation.GoodPracticesValidator, validation.AlphaDeprecatedAPIsValidator)
	for _, result := range validators.Validate(bundle.ObjectsToValidate()...) {
		g.Expect(result.Errors).To(BeEmpty())
		for _, warning := range result.Warnings {
			t.Log("warning:", warning)
		}
	}
	for _, object := range bundle.Objects {
		g.Expect(object.GetKind()).To(BeElementOf("ClusterServiceVersion", "CustomResourceDefinition", "Service", "ClusterRole", "Role", "RoleBinding", "NetworkPolicy", "ServiceMonitor", "PrometheusRule"))
	}

	// OLM can delete what a bundle owns, and OLM v1 allows no dependencies.
	spec := bundle.CSV.Spec
	g.Expect(bundle.V1CRDs).To(ConsistOf(HaveField("Spec.Names.Kind", "CAPIBridge")))
	g.Expect(spec.CustomResourceDefinitions.Required).To(BeEmpty())
	g.Expect(spec.WebhookDefinitions).To(BeEmpty())
	g.Expect(spec.InstallModes).To(ContainElement(And(HaveField("Type", BeEquivalentTo("AllNamespaces")), HaveField("Supported", true))))
	for _, feature := range strings.Fields("disconnected fips-compliant proxy-aware tls-profiles token-auth-aws token-auth-azure token-auth-gcp cnf cni csi") {
		g.Expect(bundle.CSV.Annotations["features.operators.openshift.io/"+feature]).To(BeElementOf("true", "false"))
	}
}

func TestAReleasedBundleNamesOnlyItsOwnImages(t *testing.T) {
	g := NewWithT(t)
	o := BundleOptions{Version: semver.MustParse("1.2.3"), Image: "mirror.example/op@sha256:aa", BundleImage: "mirror.example/bundle@sha256:bb"}
	files := bundle(o)
	for name, data := range files {
		g.Expect(string(data)).NotTo(ContainSubstring("registry.example.com"), name)
	}
	var blobs []catalogBlob
	for _, document := range strings.Split(string(files["catalog/capibridge/catalog.yaml"]), "\n---\n") {
		blobs = append(blobs, catalogBlob{})
		g.Expect(yaml.UnmarshalStrict([]byte(document), &blobs[len(blobs)-1])).To(Succeed())
	}
	g.Expect(blobs).To(HaveExactElements(
		HaveField("DefaultChannel", blobs[1].Name),
		HaveField("Entries", ConsistOf(channelEntry{"capibridge.v1.2.3", "<1.2.3"})),
		And(HaveField("Name", "capibridge.v1.2.3"), HaveField("RelatedImages", ConsistOf(HaveField("Image", o.Image), HaveField("Image", o.BundleImage)))),
	))
}

func TestAnOverlaySetsTheImageOfTheOperatorAndItsOperands(t *testing.T) {
	g, memory := NewWithT(t), filesys.MakeFsInMemory()
	for name, data := range plain() {
		g.Expect(memory.WriteFile("/"+name, data)).To(Succeed())
	}
	overlay := "resources: [../config/install]\nimages: [{name: registry.example.com/capibridge, newName: mirror.example/mine, newTag: v7}]\n"
	g.Expect(memory.WriteFile("/overlay/kustomization.yaml", []byte(overlay))).To(Succeed())
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(memory, "/overlay")
	g.Expect(err).NotTo(HaveOccurred())
	text, err := built.AsYaml()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(text)).To(And(ContainSubstring("image: mirror.example/mine:v7"), ContainSubstring("value: mirror.example/mine:v7"), Not(ContainSubstring("registry.example.com"))))

	forCLI := packaging.Plain("mirror.example/mine:v7")
	g.Expect(forCLI).To(HaveLen(built.Size()))
	g.Expect(forCLI).NotTo(ContainElement(HaveField("Data", ContainSubstring("registry.example.com"))))
}

func TestNoPermissionIsAWildcardOrAnEscalation(t *testing.T) {
	g := NewWithT(t)
	// These include every operand's.
	all := grants()
	for _, rule := range slices.Concat(all.Cluster, all.MachineNamespace, all.OperatorNamespace) {
		g.Expect(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs, rule.NonResourceURLs)).
			NotTo(ContainElement(Or(ContainSubstring("*"), BeElementOf("escalate", "bind", "impersonate"))), "%v", rule)
	}
	g.Expect(all.Cluster).NotTo(ContainElement(HaveField("Resources", ContainElement("secrets"))))
	g.Expect(all.Cluster).NotTo(ContainElement(Satisfy(func(r rbacv1.PolicyRule) bool {
		return slices.Contains(r.Resources, "customresourcedefinitions") && slices.Contains(r.Verbs, "delete")
	})))
}

func TestEveryPodFitsRestrictedV2OnTheControlPlane(t *testing.T) {
	g := NewWithT(t)
	g.Expect(deployments()).To(HaveLen(5))
	for _, d := range deployments() {
		pod, container := d.Template.Spec, d.Template.Spec.Containers[0]
		g.Expect(d.Template.Annotations).To(HaveKeyWithValue("openshift.io/required-scc", "restricted-v2"))
		g.Expect(pod.NodeSelector).To(HaveKey("node-role.kubernetes.io/master"))
		g.Expect(pod.HostNetwork).To(BeFalse())
		g.Expect(pod.SecurityContext).To(Equal(&corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"}}))
		g.Expect(container.SecurityContext).To(Equal(&corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}))
	}
}

func TestEveryPodRunsAProgramOfTheImageAndMountsThePathsThatItIsGiven(t *testing.T) {
	g := NewWithT(t)
	for _, d := range deployments() {
		container := d.Template.Spec.Containers[0]
		folder, program := path.Split(container.Command[0])
		g.Expect(folder).To(Equal("/usr/bin/"))
		g.Expect(filepath.Join(root, "cmd", program, "main.go")).To(BeARegularFile())

		values := slices.Clone(container.Args)
		for _, env := range container.Env {
			values = append(values, "="+env.Value)
		}
		for _, value := range values {
			if _, p, _ := strings.Cut(value, "="); path.IsAbs(p) {
				g.Expect(container.VolumeMounts).To(ContainElement(Satisfy(func(m corev1.VolumeMount) bool { return strings.HasPrefix(p+"/", m.MountPath+"/") })), p)
			}
		}
	}
}

// The upgrade test checks the file against what that release really installs.
func TestWhatTheOldestReleaseInstalledIsStillInstalledOrCanBeRemoved(t *testing.T) {
	g, granted := NewWithT(t), grants()
	lines := strings.Split(strings.TrimSpace(read(g, "hack/oldest-supported-objects")), "\n")
	for _, line := range lines {
		kind, key, _ := strings.Cut(line, " ")
		namespace, name := path.Split(key)
		g.Expect(components.Names(kind)).To(ContainElement(name), "the %s is neither installed nor listed as retired, in the package components", line)
		if kind == "CustomResourceDefinition" {
			continue
		}
		rules := map[string][]rbacv1.PolicyRule{
			"": granted.Cluster, names.OperatorNamespace + "/": granted.OperatorNamespace, names.MachineNamespace + "/": granted.MachineNamespace,
		}[namespace]
		plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
		g.Expect(rules).To(ContainElement(And(
			HaveField("Resources", ContainElement(plural.Resource)), HaveField("Verbs", ContainElement("delete")),
			HaveField("ResourceNames", Or(BeEmpty(), ContainElement(name))),
		)), "the operator may not delete the %s", line)
	}
}

func TestAlertsAndPanelsUseRealMetricsAndHaveRunbooks(t *testing.T) {
	g := NewWithT(t)
	var source strings.Builder
	g.Expect(fs.WalkDir(os.DirFS(root), "pkg", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !strings.Contains(name, "/release/") {
			source.WriteString(read(g, name))
		}
		return err
	})).To(Succeed())

	var queries []string
	for _, a := range alerts().Spec.Groups[0].Rules {
		queries = append(queries, a.Expr)
		g.Expect(read(g, strings.TrimPrefix(a.Annotations["runbook_url"], repository+"/blob/main/"))).To(HavePrefix("# " + a.Name + "\n"))
	}
	var shown board
	g.Expect(json.Unmarshal([]byte(dashboard().Data["capibridge.json"]), &shown)).To(Succeed())
	for _, row := range shown.Rows {
		for _, panel := range row.Panels {
			for _, target := range panel.Targets {
				queries = append(queries, target.Expr)
			}
		}
	}
	for _, query := range queries {
		metric := strings.TrimSuffix(regexp.MustCompile(`capibridge_\w+`).FindString(query), "_bucket")
		g.Expect(metric != "" && strings.Contains(source.String(), `"`+metric+`"`)).To(BeTrue(), "nothing exports the metric in %s", query)
	}
}

// For all namespaces, OLM grants a CSV's permissions everywhere, as it does its clusterPermissions.
func TestUnderOLMNoNamespacedRuleReachesAnotherNamespace(t *testing.T) {
	g := NewWithT(t)
	spec := strategy(operator(packaging.DefaultImage))
	for _, permission := range slices.Concat(spec.Permissions, spec.ClusterPermissions) {
		for _, rule := range permission.Rules {
			g.Expect(rule.Resources).NotTo(ContainElement(BeElementOf("secrets", "deployments", "serviceaccounts", "serviceaccounts/token")))
			g.Expect(rule.Verbs).NotTo(ContainElement(BeElementOf("*", "escalate", "impersonate")))
			if slices.Contains(rule.Verbs, "bind") {
				g.Expect(rule.ResourceNames).To(ConsistOf(packaging.OLMDeployment))
			}
			if slices.Contains(rule.Verbs, "update") || slices.Contains(rule.Verbs, "patch") || slices.Contains(rule.Verbs, "delete") {
				g.Expect(rule.ResourceNames).NotTo(ContainElement(packaging.OLMDeployment), "it could lift the policy that limits the binding")
			}
		}
	}
}
