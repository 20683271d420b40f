// Package scrape serves metrics that are read from a manager's cache at each scrape.
package scrape

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Serve registers a collector for as long as the manager runs. The operator stops that manager, and may start another.
func Serve(mgr manager.Manager, c prometheus.Collector) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if err := metrics.Registry.Register(c); err != nil {
			return err
		}
		<-ctx.Done()
		metrics.Registry.Unregister(c)
		return nil
	}))
}
