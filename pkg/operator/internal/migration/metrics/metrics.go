// Package metrics reports the state of the bridge's sets and pools to Prometheus. It reads
// the Handovers at each scrape, so a series lasts as long as its set.
package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

var (
	subject = []string{"kind", "name"}

	setsDesc = prometheus.NewDesc("capibridge_sets",
		"Machine API MachineSets, by the API that controls them and the phase of their handover.", []string{"authority", "phase"}, nil)
	machinesDesc = prometheus.NewDesc("capibridge_set_machines",
		"Machines of a set, by the API that controls them.", append(subject, "authority"), nil)
	outdatedDesc = prometheus.NewDesc("capibridge_set_outdated_machines",
		"Machines of a set whose VM differs from its template.", subject, nil)
	synchronizedDesc = prometheus.NewDesc("capibridge_set_synchronized",
		"1 while a set converts and both APIs agree, else 0.", append(subject, "authority"), nil)
	handoverDesc = prometheus.NewDesc("capibridge_handover_age_seconds",
		"How long a migration, rollback or detach has been under way.", subject, nil)

	phases = []bridgev1.Phase{
		bridgev1.PhaseMachineAPI, bridgev1.PhaseFencing, bridgev1.PhaseAdopting, bridgev1.PhaseReleasing, bridgev1.PhaseClusterAPI,
		bridgev1.PhasePausing, bridgev1.PhaseReturning, bridgev1.PhaseUnfencing, bridgev1.PhaseDetaching,
	}
)

// Setup serves the metrics for as long as the manager runs.
func Setup(mgr ctrl.Manager) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		c := &collector{reader: mgr.GetClient(), clock: clock.RealClock{}}
		if err := ctrlmetrics.Registry.Register(c); err != nil {
			return err
		}
		<-ctx.Done()
		ctrlmetrics.Registry.Unregister(c)
		return nil
	}))
}

type collector struct {
	reader client.Reader
	clock  clock.PassiveClock
}

func (*collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{setsDesc, machinesDesc, outdatedDesc, synchronizedDesc, handoverDesc} {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	handovers := &bridgev1.HandoverList{}
	if err := c.reader.List(ctx, handovers); err != nil {
		// Failing the scrape would lose the other metrics too.
		ctrl.Log.Error(err, "Listing Handovers for metrics")
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}

	sets := map[bridgev1.Phase]float64{}
	seen := map[bridgev1.Subject]bool{}
	for _, h := range handovers.Items {
		// A second Handover for one subject, made by hand, would make the scrape invalid.
		if seen[h.Spec.Subject] {
			continue
		}
		seen[h.Spec.Subject] = true
		kind, name, authority := h.Spec.Subject.Kind, h.Spec.Subject.Name, string(h.Spec.Phase.Authority())
		if h.Spec.Standalone {
			kind = "MachineDeployment"
		}
		if kind == bridgev1.SubjectMachineSet {
			sets[h.Spec.Phase]++
		}
		gauge(machinesDesc, float64(h.Status.Machines), kind, name, authority)
		gauge(outdatedDesc, float64(len(h.Status.OutdatedMachines)), kind, name)
		synchronized := 0.0
		if meta.IsStatusConditionTrue(h.Status.Conditions, bridgev1.SynchronizedCondition) {
			synchronized = 1
		}
		gauge(synchronizedDesc, synchronized, kind, name, authority)
		if p := meta.FindStatusCondition(h.Status.Conditions, bridgev1.ProgressingCondition); p != nil && p.Status == metav1.ConditionTrue {
			gauge(handoverDesc, c.clock.Since(p.LastTransitionTime.Time).Seconds(), kind, name)
		}
	}
	for _, phase := range phases {
		gauge(setsDesc, sets[phase], string(phase.Authority()), string(phase))
	}
}
