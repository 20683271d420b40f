package convert

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capilabels "sigs.k8s.io/cluster-api/util/labels"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/placeholder"
)

// originAnnotation holds an origin, as JSON.
const originAnnotation = "capibridge.openshift.io/machine-api-origin"

// origin is what the way back needs and Cluster API has no place for.
type origin struct {
	Name        string                `json:"name,omitempty"`
	Selector    *metav1.LabelSelector `json:"selector,omitempty"`
	Labels      map[string]string     `json:"labels,omitempty"`
	Annotations map[string]string     `json:"annotations,omitempty"`
	Hooks       map[string]string     `json:"hooks,omitempty"`
}

func (o origin) record(annotations map[string]string) {
	if data, err := json.Marshal(o); err == nil && string(data) != "{}" {
		annotations[originAnnotation] = string(data)
	}
}

func (c *conversion) readOrigin(annotations map[string]string, path *field.Path) origin {
	var o origin
	if text := annotations[originAnnotation]; text != "" {
		if err := json.Unmarshal([]byte(text), &o); err != nil {
			c.fail(path.Key(originAnnotation), "%v", err)
		}
	}
	return o
}

// nameFor returns the recorded name, unless the object is a copy under another name.
func (o origin) nameFor(capiName string) string {
	if o.Name != "" && Name(o.Name) == capiName {
		return o.Name
	}
	return capiName
}

func shortened(name string) string {
	if Name(name) == name {
		return ""
	}
	return name
}

var notInKey = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

func inDomain(key, domain string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return prefix == domain || strings.HasSuffix(prefix, "."+domain)
}

// labelReachesNode says whether core copies a Machine's label to its Node.
func labelReachesNode(key string) bool {
	return len(capilabels.GetManagedLabels(map[string]string{key: ""})) > 0
}

func annotationReachesNode(key string) bool {
	return inDomain(key, clusterv1.ManagedNodeAnnotationDomain)
}

// reservedByClusterAPI says whether a key is one that Cluster API acts on or keeps for itself.
func reservedByClusterAPI(key string) bool {
	return inDomain(key, "cluster.x-k8s.io") || inDomain(key, "clusters.x-k8s.io") || key == clusterv1.MachineDeploymentUniqueLabel
}

// boundToObject says whether a key is a tool's note about one object, which
// would be false on another. Argo CD would prune an object that bore its mark.
func boundToObject(key string) bool {
	switch key {
	case corev1.LastAppliedConfigAnnotation,
		"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance", "autoscaling.openshift.io/machineautoscaler",
		"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
		"machine.openshift.io/vCPU", "machine.openshift.io/memoryMb",
		names.MAPIInstanceStateAnnotation, names.MAPIPowerStateAnnotation:
		return true
	}
	return inDomain(key, "capibridge.openshift.io")
}

// pick returns a new map of the entries whose key passes.
func pick(from map[string]string, passes func(key string) bool) map[string]string {
	out := map[string]string{}
	for key, value := range from {
		if passes(key) {
			out[key] = value
		}
	}
	return out
}

// portable returns the entries that mean the same under both APIs.
func portable(from map[string]string) map[string]string {
	return pick(from, func(key string) bool { return !boundToObject(key) && !reservedByClusterAPI(key) })
}

// merge returns a new map in which later entries win, or nil if there are none.
func merge(all ...map[string]string) map[string]string {
	out := map[string]string{}
	for _, m := range all {
		maps.Copy(out, m)
	}
	if len(out) == 0 {
		return nil
	}
	return out
}

func rename(m map[string]string, from, to string) {
	if value, ok := m[from]; ok {
		delete(m, from)
		m[to] = value
	}
}

func (c *conversion) checkLabels(labels map[string]string, path *field.Path) {
	c.checkKeys(labels, path)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if value := labels[key]; len(validation.IsValidLabelValue(value)) > 0 {
			c.fail(path.Key(key), "%s", invalid(value, "a label value: at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"))
		}
	}
}

func (c *conversion) checkKeys(m map[string]string, path *field.Path) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			c.fail(path.Key(key), "%s", invalid(key, "a key such as example.com/name"))
		}
	}
}

func (c *conversion) checkName(name string, path *field.Path) {
	switch {
	case name == "":
		c.fail(path, "is required")
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		c.fail(path, "%s", invalid(name, "an object name: at most 253 lower-case letters, digits, '-' and '.'"))
	}
}

// invalid says that value is not what is wanted, and names a placeholder as one.
func invalid(value, want string) string {
	text := strconv.Quote(value)
	if placeholder.Likely(value) {
		return text + " is a placeholder; replace it with " + want
	}
	return text + " is not " + want
}
