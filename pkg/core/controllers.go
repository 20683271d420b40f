package core

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/core/reconcilers/cluster"
	"sigs.k8s.io/cluster-api/core/reconcilers/clusterresourceset"
	"sigs.k8s.io/cluster-api/core/reconcilers/clusterresourcesetbinding"
	"sigs.k8s.io/cluster-api/core/reconcilers/machine"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinedeployment"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinehealthcheck"
	"sigs.k8s.io/cluster-api/core/reconcilers/machineset"
	"sigs.k8s.io/cluster-api/core/setup"
	"sigs.k8s.io/cluster-api/util/index"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
)

const (
	workers = 10
	// How long the connection to the Nodes may be down before the Cluster says so, and then the Machines.
	connectionGrace = 50 * time.Second
	conditionsGrace = 5 * time.Minute
	// reconcileTimeout also gives each reconcile a context that ends with it, which the guard needs.
	reconcileTimeout = time.Minute
)

// addControllers adds the controllers of the kinds that are installed. It returns their connections to workload clusters.
func addControllers(ctx context.Context, mgr ctrl.Manager, g *guard, namespace string) (clustercache.ClusterCache, error) {
	if err := index.AddDefaultIndexes(ctx, mgr); err != nil {
		return nil, err
	}
	options := controller.Options{MaxConcurrentReconciles: workers, ReconciliationTimeout: reconcileTimeout, NewQueue: cooldownQueues(nil)}
	kubeconfigs, err := setup.CreateSecretCachingClient(mgr)
	if err != nil {
		return nil, err
	}
	workloads, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient: kubeconfigs,
		Cache:        setup.ClusterCacheCacheOptions(),
		Client:       setup.ClusterCacheClientOptions(name, requestsPerSecond/2, requestsPerSecond),
	}, options)
	if err != nil {
		return nil, err
	}
	secrets, err := addSecretMetadataCache(mgr, namespace)
	if err != nil {
		return nil, err
	}

	c, live := g.client(mgr.GetClient()), guardedReader{g, mgr.GetAPIReader()}
	from := readers{Client: c, live: live, workloads: workloads, guard: g}
	recorder := mgr.GetEventRecorder(name)
	for _, r := range []interface {
		SetupWithManager(context.Context, ctrl.Manager, controller.Options) error
	}{
		&cluster.Reconciler{Client: clusterClient{c}, APIReader: live, ClusterCache: workloads, RemoteConnectionGracePeriod: connectionGrace},
		&machinedeployment.Reconciler{Client: deploymentClient{from, recorder}, APIReader: live},
		&machineset.Reconciler{
			Client: &setClient{readers: from}, APIReader: live, ClusterCache: workloads,
			PreflightChecks: sets.New(clusterv1.MachineSetPreflightCheckAll),
		},
		&machinehealthcheck.Reconciler{Client: healthCheckClient{from}, ClusterCache: workloads},
		&clusterresourcesetbinding.Reconciler{Client: c},
	} {
		err = errors.Join(err, r.SetupWithManager(ctx, mgr, options))
	}
	resourceSets := &clusterresourceset.Reconciler{Client: c, ClusterCache: workloads}
	machines := &machine.Reconciler{
		Client: machineClient{from, recorder}, APIReader: live, ClusterCache: workloads,
		RemoteConditionsGracePeriod: conditionsGrace,
	}
	machineOptions := options
	machineOptions.NewQueue = cooldownQueues(func(request ctrl.Request) time.Duration { return drainCooldown(ctx, mgr.GetClient(), request) })
	return workloads, errors.Join(err, machines.SetupWithManager(ctx, mgr, machineOptions), resourceSets.SetupWithManager(ctx, mgr, options, secrets))
}
