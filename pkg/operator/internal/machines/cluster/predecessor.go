package cluster

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

// predecessorIsGone is false while a Cluster is being deleted, which never ends if what it refers to is made again.
func (r *reconciler) predecessorIsGone(ctx context.Context, name string) (bool, error) {
	cluster := &clusterv1.Cluster{}
	err := r.client.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: name}, cluster)
	if apierrors.IsNotFound(err) {
		err = r.checkNoLeftovers(ctx, name)
	}
	return err == nil && cluster.DeletionTimestamp.IsZero(), err
}

// checkNoLeftovers fails while an object remains of a Cluster that was removed by force.
// The garbage collector deletes such objects, and under a new Cluster that would
// look like a request to drain their Nodes and delete their VMs.
func (r *reconciler) checkNoLeftovers(ctx context.Context, cluster string) error {
	for _, kind := range []string{"MachineDeployment", "MachineSet", "Machine"} {
		objects := &metav1.PartialObjectMetadataList{}
		objects.SetGroupVersionKind(clusterv1.GroupVersion.WithKind(kind + "List"))
		if err := r.reader.List(ctx, objects, client.InNamespace(names.MachineNamespace)); err != nil {
			return err
		}
		for _, o := range objects.Items {
			owned := slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Cluster" && owner.Name == cluster })
			if owned || !o.DeletionTimestamp.IsZero() && o.Labels[clusterv1.ClusterNameLabel] == cluster {
				return fmt.Errorf("the Cluster is not made again while %s %s of the one before remains: remove that object's finalizers, which keeps its VMs", kind, o.Name)
			}
		}
	}
	return nil
}
