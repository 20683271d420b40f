package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// FieldManager is the name under which the commands write.
const FieldManager = "oc-capi"

// The rules cover no request. Argo CD never applies a change to what it ignores, so no commit could ask for a migration.
const argoCDRules = `spec:
  ignoreDifferences:
  - group: machine.openshift.io
    kind: MachineSet
    namespace: %s
    name: %s
    jsonPointers:
    - /spec/replicas
  syncPolicy:
    syncOptions:
    - RespectIgnoreDifferences=true
`

// tool is a program that keeps objects as they are declared somewhere else.
type tool struct {
	name string
	// keys are prefixes of its labels and annotations, and managers of its field managers' names.
	keys, managers []string
	// labels are those that other programs set too.
	labels []string
	// sourceLabel names the object that declares this one, whose kind is sourceKind.
	sourceLabel, sourceKind string
	// scaling says how to keep it from undoing a change of replicas.
	scaling string
}

const fluxScaling = "leave spec.replicas out of Git if anything else scales the set"

// Argo CD comes last, since its default label is also Helm's.
var tools = []tool{
	{
		name: "Hive", keys: []string{"hive.openshift.io/"}, sourceLabel: "hive.openshift.io/machine-pool", sourceKind: "MachinePool",
		scaling: "scale the set through that MachinePool, on the hub",
	},
	{
		name: "Flux", keys: []string{"kustomize.toolkit.fluxcd.io/"}, managers: []string{"kustomize-controller"},
		sourceLabel: "kustomize.toolkit.fluxcd.io/name", sourceKind: "Kustomization", scaling: fluxScaling,
	},
	{
		name: "Flux", keys: []string{"helm.toolkit.fluxcd.io/"}, managers: []string{"helm-controller"},
		sourceLabel: "helm.toolkit.fluxcd.io/name", sourceKind: "HelmRelease", scaling: fluxScaling,
	},
	{
		name: argoCD, keys: []string{"argocd.argoproj.io/"}, managers: []string{"argocd"}, labels: []string{"app.kubernetes.io/instance"},
		scaling: "if anything but Git scales the set, add the ignoreDifferences rules that 'oc capi plan' prints to its Application",
	},
}

const argoCD = "Argo CD"

// sign names what shows that the tool manages an object, or returns "".
func (t tool) sign(object metav1.Object) string {
	if source := object.GetLabels()[t.sourceLabel]; source != "" {
		return t.sourceKind + " " + source
	}
	for _, key := range slices.Sorted(maps.Keys(object.GetAnnotations())) {
		if hasAnyPrefix(key, t.keys) {
			return "annotation " + key
		}
	}
	for _, key := range slices.Sorted(maps.Keys(object.GetLabels())) {
		if hasAnyPrefix(key, t.keys) || slices.Contains(t.labels, key) {
			return "label " + key
		}
	}
	for _, entry := range object.GetManagedFields() {
		if hasAnyPrefix(entry.Manager, t.managers) {
			return "field manager " + entry.Manager
		}
	}
	return ""
}

func hasAnyPrefix(text string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func managerOf(object metav1.Object) (found tool, title string) {
	for _, t := range tools {
		if sign := t.sign(object); sign != "" {
			return t, fmt.Sprintf("%s (%s)", t.name, sign)
		}
	}
	return tool{}, ""
}

// ManagedBy names the tool that seems to manage an object, and what shows it, or returns "".
func ManagedBy(object metav1.Object) string {
	_, title := managerOf(object)
	return title
}

// CheckGitOps warns of a tool that manages the subject. For Argo CD, it also returns the rules that keep it from undoing scaling.
func CheckGitOps(s *Subject) (check bridgev1.Check, rules string) {
	t, title := managerOf(s.Object)
	if title == "" {
		return bridgev1.Check{Name: "GitOps", Result: bridgev1.CheckPassed, Message: "no sign of Argo CD, Flux or Hive"}, ""
	}
	check = bridgev1.Check{Name: "GitOps", Result: bridgev1.CheckWarning, Message: title + " seems to manage it, and a sync undoes changes to whatever it declares"}
	if s.Kind == bridgev1.SubjectMachineSet {
		check.Fix = t.scaling
		if t.name == argoCD {
			rules = fmt.Sprintf(argoCDRules, names.MachineNamespace, s.Name)
		}
	}
	return check, rules
}

// AuthorityField stands for spec.authoritativeAPI where a request is otherwise named by its annotation.
const AuthorityField = "spec.authoritativeAPI"

// DeclaredBy names what would put back a request that an object has, if a command changed it, or returns "".
func DeclaredBy(object metav1.Object, request string) string {
	var applier string
	var ours bool
	for _, entry := range object.GetManagedFields() {
		switch {
		case !owns(entry, request):
		case entry.Operation == metav1.ManagedFieldsOperationApply:
			applier = "the manifest that " + entry.Manager + " applies"
		case entry.Manager == FieldManager:
			ours = true
		}
	}
	if lastApplied(object, request) {
		applier = "the manifest that was last applied"
	}
	if applier == "" && ours {
		return ""
	}
	return cmp.Or(ManagedBy(object), applier)
}

func owns(entry metav1.ManagedFieldsEntry, request string) bool {
	var fields struct {
		Metadata struct {
			Annotations map[string]struct{} `json:"f:annotations"`
		} `json:"f:metadata"`
		Spec struct {
			Authority *struct{} `json:"f:authoritativeAPI"`
		} `json:"f:spec"`
	}
	data, err := json.Marshal(entry.FieldsV1)
	if err != nil || json.Unmarshal(data, &fields) != nil {
		return false
	}
	_, annotated := fields.Metadata.Annotations["f:"+request]
	return annotated || request == AuthorityField && fields.Spec.Authority != nil
}

// lastApplied reads what a client-side apply has recorded.
func lastApplied(object metav1.Object, request string) bool {
	var manifest struct {
		Metadata struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Authority string `json:"authoritativeAPI"`
		} `json:"spec"`
	}
	if json.Unmarshal([]byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &manifest) != nil {
		return false
	}
	return manifest.Metadata.Annotations[request] != "" || request == AuthorityField && manifest.Spec.Authority != ""
}
