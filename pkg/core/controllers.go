package core

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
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
	"sigs.k8s.io/controller-runtime/pkg/client"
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
	options := controller.Options{MaxConcurrentReconciles: workers, ReconciliationTimeout: reconcileTimeout, NewQueue: cooldownQueues(pacing{})}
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

	c, live := g.client(mgr.GetClient()), guardedReader{g, sharingNamespace(mgr.GetAPIReader(), g)}
	from := newReaders(c, live, workloads, g)
	recorder := mgr.GetEventRecorder(name)
	paced := func(p pacing) controller.Options {
		paced := options
		paced.NewQueue = cooldownQueues(p)
		return paced
	}
	resting := func(kind client.Object) controller.Options {
		return paced(pacing{rest: func(request ctrl.Request) time.Duration {
			return ownerRest(ctx, mgr.GetClient(), request, kind.DeepCopyObject().(client.Object))
		}})
	}
	forMachines := from
	forMachines.Client = readingOwnWrites(c)
	machinePacing := paced(pacing{
		rest:    func(request ctrl.Request) time.Duration { return machineRest(ctx, mgr.GetClient(), request) },
		recheck: func(request ctrl.Request) time.Duration { return machineRecheck(ctx, mgr.GetClient(), request) },
	})
	for _, each := range []struct {
		reconciler interface {
			SetupWithManager(context.Context, ctrl.Manager, controller.Options) error
		}
		options controller.Options
	}{
		{
			&cluster.Reconciler{Client: clusterClient{c}, APIReader: live, ClusterCache: workloads, RemoteConnectionGracePeriod: connectionGrace},
			resting(&clusterv1.Cluster{}),
		},
		{&machinedeployment.Reconciler{Client: deploymentClient{from, recorder}, APIReader: live}, resting(&clusterv1.MachineDeployment{})},
		{&machineset.Reconciler{
			Client: resyncClient{&setClient{readers: from}, g, cache.NewExpiring()}, APIReader: live, ClusterCache: workloads,
			PreflightChecks: sets.New(clusterv1.MachineSetPreflightCheckAll),
		}, resting(&clusterv1.MachineSet{})},
		{&machine.Reconciler{
			Client: statusClient{machineClient{forMachines, recorder}, g}, APIReader: live, ClusterCache: &attachmentSharer{ClusterCache: workloads},
			RemoteConditionsGracePeriod: conditionsGrace,
		}, machinePacing},
		{&machinehealthcheck.Reconciler{Client: healthCheckClient{from}, ClusterCache: workloads}, options},
		{&clusterresourcesetbinding.Reconciler{Client: c}, options},
	} {
		err = errors.Join(err, each.reconciler.SetupWithManager(ctx, quietManager{mgr}, each.options))
	}
	resourceSets := &clusterresourceset.Reconciler{Client: c, ClusterCache: workloads}
	return workloads, errors.Join(err, resourceSets.SetupWithManager(ctx, mgr, options, secrets))
}
