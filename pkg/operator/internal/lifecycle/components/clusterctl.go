package components

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// clusterctlLabel, on a CRD, makes clusterctl look at the kind. With none, its backup is empty and succeeds.
	clusterctlLabel = "clusterctl.cluster.x-k8s.io"
	// moveLabel, on a CRD, makes clusterctl take objects that no Cluster owns.
	moveLabel = "clusterctl.cluster.x-k8s.io/move"
)

// shownToClusterctl labels CRDs so that clusterctl move --to-directory saves their objects.
func shownToClusterctl(crds []client.Object) []client.Object {
	for _, object := range crds {
		crd := object.(*apiextensionsv1.CustomResourceDefinition)
		metav1.SetMetaDataLabel(&crd.ObjectMeta, clusterctlLabel, "")
		switch crd.Spec.Names.Kind {
		case "Handover", "MachineDrainRule", "NutanixFailureDomain":
			metav1.SetMetaDataLabel(&crd.ObjectMeta, moveLabel, "")
		}
	}
	return crds
}
