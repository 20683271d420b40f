package config

import (
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// WatchFilter is the value that an object's label cluster.x-k8s.io/watch-filter must have
// for the provider to act on it, or empty for any. Each reconcile checks it. The cache
// does not, since the checks that protect a VM must see every machine.
type WatchFilter string

// Selects says whether the provider acts on an object.
func (f WatchFilter) Selects(o client.Object) bool {
	return f == "" || labels.HasWatchLabel(o, string(f))
}

// OrWatchLabelChanged passes what any of the predicates does, and a change of that label.
func OrWatchLabelChanged(others ...predicate.Predicate) predicate.Predicate {
	return predicate.Or(append(others, predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetLabels()[clusterv1.WatchLabel] != e.ObjectNew.GetLabels()[clusterv1.WatchLabel]
	}})...)
}
