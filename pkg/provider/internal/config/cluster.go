package config

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// Cluster returns a Cluster.
func (r *Reader) Cluster(ctx context.Context, key client.ObjectKey) (*clusterv1.Cluster, error) {
	cluster := &clusterv1.Cluster{}
	if err := r.cache.Get(ctx, key, cluster); err != nil {
		return nil, waitIfMissing(err, "Cluster", key.Name)
	}
	return cluster, nil
}

// NutanixCluster returns a Cluster's infrastructure.
func (r *Reader) NutanixCluster(ctx context.Context, cluster *clusterv1.Cluster) (*infrav1.NutanixCluster, error) {
	ref := cluster.Spec.InfrastructureRef
	if ref.Kind != infrav1.NutanixClusterKind {
		return nil, vm.Waiting(infrav1.WaitingForClusterReason, recheck, "Cluster %s: spec.infrastructureRef must name a NutanixCluster", cluster.Name)
	}
	nutanixCluster := &infrav1.NutanixCluster{}
	if err := r.cache.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ref.Name}, nutanixCluster); err != nil {
		return nil, waitIfMissing(err, ref.Kind, ref.Name)
	}
	return nutanixCluster, nil
}

func waitIfMissing(err error, kind, name string) error {
	if apierrors.IsNotFound(err) {
		return vm.Waiting(infrav1.WaitingForClusterReason, recheck, "%s %s does not exist", kind, name)
	}
	return err
}

// Placement returns the Element and subnets of a failure domain, or nothing for an empty name.
func (r *Reader) Placement(ctx context.Context, cluster *infrav1.NutanixCluster, name string) (infrav1.NutanixFailureDomainSpec, error) {
	if name == "" {
		return infrav1.NutanixFailureDomainSpec{}, nil
	}
	for _, inline := range cluster.Spec.FailureDomains {
		if inline.Name == name {
			return infrav1.NutanixFailureDomainSpec{PrismElementCluster: inline.Cluster, Subnets: inline.Subnets}, nil
		}
	}
	var domain infrav1.NutanixFailureDomain
	err := r.cache.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: name}, &domain)
	if apierrors.IsNotFound(err) {
		err = vm.Invalid("spec.failureDomain", "NutanixFailureDomain %s does not exist", name)
	}
	return domain.Spec, err
}

// UserData returns the user data in a Secret, under Cluster API's key or the
// Machine API's. It is not kept, as each machine may have a Secret of its own.
func (r *Reader) UserData(ctx context.Context, key client.ObjectKey) ([]byte, error) {
	data, err := r.read(ctx, source{secretKind, key}, false)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, vm.Waiting(infrav1.WaitingForBootstrapDataReason, recheck, "the user-data Secret %s does not exist", key)
	}
	userData := cmp.Or(data["value"], data["userData"])
	if userData == "" {
		return nil, vm.Waiting(infrav1.WaitingForBootstrapDataReason, recheck, "Secret %s has no data under the key value or userData", key)
	}
	return []byte(userData), nil
}

// IsPaused reports whether a Cluster is paused, by its spec or by annotation.
func IsPaused(cluster *clusterv1.Cluster) bool {
	return annotations.IsPaused(cluster, cluster)
}

// ClusterChanged passes the changes to a Cluster that matter to the provider.
func ClusterChanged() predicate.Predicate {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.(*clusterv1.Cluster), e.ObjectNew.(*clusterv1.Cluster)
		return before.Generation != after.Generation || IsPaused(before) != IsPaused(after)
	}}
}

// PausedCondition is the Paused condition for an object that is paused by the named kind, or by nothing.
func PausedCondition(by string, generation int64) metav1.Condition {
	condition := metav1.Condition{Type: infrav1.PausedCondition, Status: metav1.ConditionFalse, Reason: clusterv1.NotPausedReason, ObservedGeneration: generation}
	if by != "" {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionTrue, clusterv1.PausedReason, "the "+by+" is paused"
	}
	return condition
}
