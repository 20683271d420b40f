package deletion

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// cascading are the CRDs whose objects take machines with them.
var cascading = []string{
	"clusters." + clusterv1.GroupVersion.Group,
	"machinedeployments." + clusterv1.GroupVersion.Group,
	"machinesets." + clusterv1.GroupVersion.Group,
	"machines." + clusterv1.GroupVersion.Group,
	"nutanixmachines." + infrav1.GroupVersion.Group,
}

const twinCRD = "machines.machine.openshift.io"

// Terminating is what is being deleted around the machines. Kubernetes then deletes
// their objects wholesale, so nobody has asked for any of those machines to go.
type Terminating struct {
	// Namespace is the Machine API's, or empty. On a management cluster, deleting any other does ask for its machines to go.
	Namespace string
	// CRD is one of Cluster API's, or empty.
	CRD string
	// TwinCRD is true if the CRD of the Machine API's Machines is.
	TwinCRD bool
}

// Holds names what keeps every deletion of a Cluster API Machine from counting, or is empty.
func (t Terminating) Holds() string {
	switch {
	case t.Namespace != "":
		return "the namespace " + t.Namespace
	case t.CRD != "":
		return "the CRD " + t.CRD
	default:
		return ""
	}
}

// ReadTerminating looks around the machines of a namespace. crdReader may be a cache.
func ReadTerminating(ctx context.Context, crdReader, api client.Reader, namespace string) (t Terminating, _ error) {
	crds := &metav1.PartialObjectMetadataList{}
	crds.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinitionList"))
	if err := crdReader.List(ctx, crds, client.UnsafeDisableDeepCopy); err != nil {
		return t, fmt.Errorf("listing CRDs: %w", err)
	}
	for i := range crds.Items {
		switch crd := &crds.Items[i]; {
		case crd.DeletionTimestamp.IsZero():
		case crd.Name == twinCRD:
			t.TwinCRD = true
		case slices.Contains(cascading, crd.Name):
			t.CRD = crd.Name
		}
	}
	if namespace != names.MachineNamespace {
		return t, nil
	}
	own := &corev1.Namespace{}
	if err := api.Get(ctx, client.ObjectKey{Name: namespace}, own); client.IgnoreNotFound(err) != nil {
		return t, fmt.Errorf("reading the namespace: %w", err)
	}
	if !own.DeletionTimestamp.IsZero() {
		t.Namespace = namespace
	}
	return t, nil
}

// NamespaceRule lets ReadTerminating read the namespace.
func NamespaceRule() rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"namespaces"}, ResourceNames: []string{names.MachineNamespace}, Verbs: []string{"get"}}
}
