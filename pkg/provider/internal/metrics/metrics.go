// Package metrics defines the provider's Prometheus metrics.
package metrics

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

const (
	stuckAfter    = 15 * time.Minute
	scrapeTimeout = 2 * time.Second
)

var (
	machinesDesc = prometheus.NewDesc("capibridge_machines",
		"NutanixMachines that are not paused, by the reason of their Ready condition.", []string{"reason"}, nil)
	stuckDesc = prometheus.NewDesc("capibridge_machines_stuck",
		"NutanixMachines that are not paused, and have not been ready for over 15 minutes.", []string{"reason"}, nil)
	unclaimedDesc = prometheus.NewDesc("capibridge_unclaimed_vms",
		"VMs with a cluster's category that no Machine or Node accounts for. It is absent, and never 0, while that is not known.", []string{"nutanixcluster"}, nil)
	rejectedDesc = prometheus.NewDesc("capibridge_prism_credentials_rejected",
		"NutanixClusters and NutanixMachines whose credentials Prism Central rejects.", nil, nil)
)

// Metrics is a Prometheus collector. Its gauges are counted from the cache at each scrape.
type Metrics struct {
	cache client.Reader
	clock clock.PassiveClock

	requests     *prometheus.CounterVec
	latency      *prometheus.HistogramVec
	provisioning prometheus.Histogram
	kept         prometheus.Counter
}

// New returns the metrics, unregistered.
func New(cache client.Reader, c clock.PassiveClock) *Metrics {
	return &Metrics{
		cache: cache, clock: c,
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "capibridge_prism_requests_total",
			Help: `Requests to Prism Central, by HTTP status, or "error" if no reply came.`,
		}, []string{"api", "operation", "code"}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "capibridge_prism_request_duration_seconds",
			Help:    "Time that Prism Central took to answer.",
			Buckets: []float64{.025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30},
		}, []string{"api", "operation"}),
		kept: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "capibridge_vms_kept_total",
			Help: "VMs that were left running when their NutanixMachine was deleted, because deleting them was not safe.",
		}),
		provisioning: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "capibridge_machine_provision_duration_seconds",
			Help:    "Time from the creation of a NutanixMachine until its new VM had an address.",
			Buckets: []float64{5, 10, 20, 30, 60, 120, 300, 600, 1200, 3600},
		}),
	}
}

// ObserveRequest counts one request to Prism Central.
func (m *Metrics) ObserveRequest(api prism.Version, operation string, status int, took time.Duration) {
	code := "error"
	if status != 0 {
		code = strconv.Itoa(status)
	}
	m.requests.WithLabelValues(string(api), operation, code).Inc()
	m.latency.WithLabelValues(string(api), operation).Observe(took.Seconds())
}

// ObserveProvisioning counts one new machine.
func (m *Metrics) ObserveProvisioning(took time.Duration) { m.provisioning.Observe(took.Seconds()) }

// ObserveKeptVM counts one VM that has outlived its NutanixMachine.
func (m *Metrics) ObserveKeptVM() { m.kept.Inc() }

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(out chan<- *prometheus.Desc) {
	m.requests.Describe(out)
	m.latency.Describe(out)
	m.provisioning.Describe(out)
	m.kept.Describe(out)
	out <- machinesDesc
	out <- stuckDesc
	out <- rejectedDesc
	out <- unclaimedDesc
}

// Collect implements prometheus.Collector. The gauges are absent until the cache has synced.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.requests.Collect(out)
	m.latency.Collect(out)
	m.provisioning.Collect(out)
	m.kept.Collect(out)

	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	var machines infrav1.NutanixMachineList
	var clusters infrav1.NutanixClusterList
	if m.cache.List(ctx, &machines, client.UnsafeDisableDeepCopy) != nil || m.cache.List(ctx, &clusters) != nil {
		return
	}
	var rejected float64
	for _, c := range clusters.Items {
		rejected += countRejected(c.Status.Conditions)
		if count := c.Status.UnclaimedVMCount; count > 0 || meta.IsStatusConditionTrue(c.Status.Conditions, infrav1.VMsClaimedCondition) {
			out <- prometheus.MustNewConstMetric(unclaimedDesc, prometheus.GaugeValue, float64(count), c.Namespace+"/"+c.Name)
		}
	}
	all, stuck := map[string]float64{}, map[string]float64{}
	for i := range machines.Items {
		conditions := machines.Items[i].Status.Conditions
		rejected += countRejected(conditions)
		ready := meta.FindStatusCondition(conditions, infrav1.ReadyCondition)
		if ready == nil || meta.IsStatusConditionTrue(conditions, infrav1.PausedCondition) {
			continue
		}
		all[ready.Reason]++
		if ready.Status != metav1.ConditionTrue && m.clock.Since(ready.LastTransitionTime.Time) > stuckAfter {
			stuck[ready.Reason]++
		}
	}
	out <- prometheus.MustNewConstMetric(rejectedDesc, prometheus.GaugeValue, rejected)
	for desc, counts := range map[*prometheus.Desc]map[string]float64{machinesDesc: all, stuckDesc: stuck} {
		for reason, n := range counts {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, n, reason)
		}
	}
}

func countRejected(conditions []metav1.Condition) float64 {
	c := meta.FindStatusCondition(conditions, infrav1.PrismCentralAvailableCondition)
	if c == nil || c.Reason != infrav1.CredentialsRejectedReason || meta.IsStatusConditionTrue(conditions, infrav1.PausedCondition) {
		return 0
	}
	return 1
}
