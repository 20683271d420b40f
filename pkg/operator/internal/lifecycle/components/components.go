// Package components says what the operator installs, and in which order:
// CRDs, admission policies and RBAC, Cluster API core, and the provider. It is
// pure; the lifecycle controller applies it.
package components

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/admission"
)

const (
	// ManagedByLabel, with the value ManagedBy, is on everything that the operator installs.
	ManagedByLabel = packaging.ManagedByLabel
	// ManagedBy is the value of ManagedByLabel.
	ManagedBy = packaging.ManagedBy
	// NameLabel selects a workload's pods.
	NameLabel = packaging.NameLabel

	// TrustedCA names the ConfigMap, in both namespaces, that OpenShift fills
	// with the cluster's trusted certificate authorities.
	TrustedCA = "capibridge-trusted-ca"
	// TrustedCAKey is that ConfigMap's key.
	TrustedCAKey = "ca-bundle.crt"

	// WorkloadServiceAccount is who Cluster API core is when it watches, drains
	// and deletes Nodes. Its token is in a Secret, so it can do nothing else.
	WorkloadServiceAccount = "cluster-api-workload"
)

// Operands names the Deployments that the operator installs.
var Operands = []string{names.ProviderServiceAccount, names.CoreServiceAccount}

// Settings are what varies between clusters and releases.
type Settings struct {
	// Image holds every binary.
	Image string
	// Version is the release being installed.
	Version string
	// Verbosity is the value of each operand's --v.
	Verbosity int
	// Proxy holds the cluster's proxy as environment variables.
	Proxy []corev1.EnvVar
	// TLS is the cluster's profile for servers.
	TLS TLS
	// TrustedCA is the bundle itself. Pods restart when it changes.
	TrustedCA string
	// PluralNames adds the server that makes plural names reach the Machine API.
	PluralNames bool
}

// TLS is a server's TLS profile, in the names that Kubernetes' flags take.
type TLS struct {
	MinVersion   string
	CipherSuites []string
}

// Component is an object to install. It is shared: copy it before changing it.
type Component struct {
	Object client.Object
	// Digest changes whenever Object does.
	Digest string
}

// Stage is a group of components that must be ready before the next is applied.
type Stage struct {
	Name       string
	Components []Component
}

// Stages returns everything to install, in order.
func Stages(s Settings) []Stage {
	return append([]Stage{
		// The trust bundles go first, so that they are filled by the time a pod mounts one.
		stage("trust bundles", trustedCA(names.OperatorNamespace), trustedCA(names.MachineNamespace)),
		CRDs(),
		// A new pod may need a new permission, or rely on a new policy, from its first request.
		accessStage(),
		stage("Cluster API core", core(s).Objects()...),
		// A new release's webhooks may use paths that the old core does not serve.
		webhooks(),
		stage("the provider", provider(s).Objects()...),
	}, pluralNames(s)...)
}

var (
	// CRDs is the stage of CustomResourceDefinitions. It leaves out CAPIBridge's,
	// which is installed with the operator.
	CRDs = sync.OnceValue(func() Stage { return stage("CRDs", shownToClusterctl(append(coreCRDs(), ownCRDs()...))...) })

	accessStage = sync.OnceValue(func() Stage { return stage("policies and RBAC", append(policies(), rbac()...)...) })
	webhooks    = sync.OnceValue(func() Stage { return stage("webhooks", coreWebhooks()...) })
)

func policies() []client.Object {
	var objects []client.Object
	for _, object := range admission.Objects() {
		objects = append(objects, object.DeepCopyObject().(client.Object))
	}
	return objects
}

func stage(name string, objects ...client.Object) Stage {
	s := Stage{Name: name}
	for _, object := range objects {
		object.SetLabels(labels.Merge(labels.Set{ManagedByLabel: ManagedBy}, object.GetLabels()))
		SetKind(object)
		data, err := json.Marshal(object)
		utilruntime.Must(err)
		s.Components = append(s.Components, Component{Object: object, Digest: digest(data)})
	}
	return s
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

func trustedCA(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace,
		Name:      TrustedCA,
		Labels:    map[string]string{"config.openshift.io/inject-trusted-cabundle": "true"},
	}}
}

// operand fills in what core and the provider have in common.
func operand(s Settings, w Workload) Workload {
	w.Image = s.Image
	w.Env = append(w.Env, s.Proxy...)
	w.Args = slices.Concat(ServerArgs(), w.Args, s.TLS.args(), []string{
		"--namespace=" + names.MachineNamespace,
		"--leader-elect",
		"--leader-elect-namespace=" + names.OperatorNamespace,
		fmt.Sprintf("--v=%d", s.Verbosity),
	})
	w.PodAnnotations = map[string]string{
		"capibridge.openshift.io/release":    s.Version,
		"capibridge.openshift.io/trusted-ca": digest([]byte(s.TrustedCA)),
	}
	return w
}
