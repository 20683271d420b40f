// Package metrics reports the state of the bridge's sets and pools to Prometheus. It reads
// the Handovers at each scrape, so a series lasts as long as its set.
package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/operator/internal/scrape"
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
	failedChecksDesc = prometheus.NewDesc("capibridge_template_check_failed",
		"1 for each check that the template of a set or pool on Cluster API fails.", []string{"name", "check"}, nil)
	stalledDesc = prometheus.NewDesc("capibridge_rollout_stalled",
		"1 for each rollout that needs help, by the reason.", []string{"name", "reason"}, nil)

	phases = []bridgev1.Phase{
		bridgev1.PhaseMachineAPI, bridgev1.PhaseFencing, bridgev1.PhaseAdopting, bridgev1.PhaseReleasing, bridgev1.PhaseClusterAPI,
		bridgev1.PhasePausing, bridgev1.PhaseReturning, bridgev1.PhaseUnfencing, bridgev1.PhaseDetaching,
	}
)

// Setup serves the metrics for as long as the manager runs.
func Setup(mgr ctrl.Manager) error {
	return scrape.Serve(mgr, &collector{reader: mgr.GetClient(), clock: clock.RealClock{}})
}

type collector struct {
	reader client.Reader
	clock  clock.PassiveClock
}

func (*collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{setsDesc, machinesDesc, outdatedDesc, synchronizedDesc, handoverDesc, failedChecksDesc, stalledDesc} {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	if err := errors.Join(c.handovers(ctx, gauge), c.rollouts(ctx, gauge), c.checks(ctx, gauge)); err != nil {
		// Failing the scrape would lose the other metrics too.
		ctrl.Log.Error(err, "Collecting metrics")
	}
}

type gaugeFunc func(desc *prometheus.Desc, value float64, labels ...string)

func (c *collector) rollouts(ctx context.Context, gauge gaugeFunc) error {
	var rollouts bridgev1.MachineRolloutList
	err := c.reader.List(ctx, &rollouts)
	for _, r := range rollouts.Items {
		if r.Status.Phase == bridgev1.RolloutStalled {
			gauge(stalledDesc, 1, r.Name, r.Status.Reason)
		}
	}
	return err
}

// checks goes by the provider's answers, since a RollingUpdate pool has no Handover.
func (c *collector) checks(ctx context.Context, gauge gaugeFunc) error {
	var answers infrav1.NutanixPreflightList
	if err := c.reader.List(ctx, &answers); err != nil {
		return err
	}
	for _, answer := range answers.Items {
		var h bridgev1.Handover
		err := c.reader.Get(ctx, client.ObjectKeyFromObject(&answer), &h)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		// A set that the Machine API runs is none of our alerts' business.
		if err == nil && !h.Spec.Phase.Fenced() || answer.Status.ObservedGeneration != answer.Generation {
			continue
		}
		for _, check := range answer.Status.Checks {
			if !check.Passed {
				gauge(failedChecksDesc, 1, answer.Name, check.Name)
			}
		}
	}
	return nil
}

func (c *collector) handovers(ctx context.Context, gauge gaugeFunc) error {
	var handovers bridgev1.HandoverList
	if err := c.reader.List(ctx, &handovers); err != nil {
		return err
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
	return nil
}
