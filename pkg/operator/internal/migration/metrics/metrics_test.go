package metrics

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

func TestCollect(t *testing.T) {
	g, scheme, now := NewWithT(t), runtime.NewScheme(), time.Unix(1_800_000_000, 0)
	g.Expect(bridgev1.AddToScheme(scheme)).To(Succeed())
	handover := func(kind, name string, phase bridgev1.Phase, isTrue string) *bridgev1.Handover {
		return &bridgev1.Handover{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       bridgev1.HandoverSpec{Subject: bridgev1.Subject{Kind: kind, Name: name}, Phase: phase},
			Status:     bridgev1.HandoverStatus{Conditions: []metav1.Condition{{Type: isTrue, Status: "True", LastTransitionTime: metav1.NewTime(now.Add(-90 * time.Second))}}},
		}
	}
	pool := handover("MachineSet", "pool", bridgev1.PhaseClusterAPI, bridgev1.SynchronizedCondition)
	pool.Spec.Standalone = true
	g.Expect(infrav1.AddToScheme(scheme)).To(Succeed())
	failing := func(name string) *infrav1.NutanixPreflight {
		return &infrav1.NutanixPreflight{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: infrav1.NutanixPreflightStatus{
			Checks: []infrav1.NutanixPreflightCheck{{Name: infrav1.PreflightPrismAccess, Passed: true}, {Name: infrav1.PreflightTemplate}},
		}}
	}
	rolling := func(name string, phase bridgev1.RolloutPhase) *bridgev1.MachineRollout {
		return &bridgev1.MachineRollout{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: bridgev1.MachineRolloutStatus{Phase: phase, Reason: "Why"}}
	}
	c := &collector{clock: clocktesting.NewFakePassiveClock(now), reader: fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		pool, failing("done"), failing("unmigrated"), rolling("done", bridgev1.RolloutStalled), rolling("pool", bridgev1.RolloutHeld),
		handover("Machine", "unmigrated", bridgev1.PhaseMachineAPI, bridgev1.SynchronizedCondition),
		handover("MachineSet", "done", bridgev1.PhaseClusterAPI, bridgev1.SynchronizedCondition),
		handover("MachineSet", "moving", bridgev1.PhaseFencing, bridgev1.ProgressingCondition),
		handover("Machine", "lone", bridgev1.PhaseClusterAPI, bridgev1.SynchronizedCondition),
	).Build()}

	text, err := testutil.CollectAndFormat(c, expfmt.TypeTextPlain, "capibridge_sets", "capibridge_set_synchronized", "capibridge_handover_age_seconds",
		"capibridge_rollout_stalled", "capibridge_template_check_failed")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Split(string(text), "\n")).To(ContainElements(
		`capibridge_sets{authority="ClusterAPI",phase="ClusterAPI"} 1`,
		`capibridge_sets{authority="Migrating",phase="Fencing"} 1`,
		`capibridge_sets{authority="MachineAPI",phase="MachineAPI"} 0`,
		`capibridge_set_synchronized{authority="ClusterAPI",kind="Machine",name="lone"} 1`,
		`capibridge_set_synchronized{authority="Migrating",kind="MachineSet",name="moving"} 0`,
		`capibridge_set_synchronized{authority="ClusterAPI",kind="MachineDeployment",name="pool"} 1`,
		`capibridge_handover_age_seconds{kind="MachineSet",name="moving"} 90`,
		`capibridge_rollout_stalled{name="done",reason="Why"} 1`,
		`capibridge_template_check_failed{check="TemplateResolves",name="done"} 1`,
	))
	g.Expect(testutil.CollectAndCount(c, "capibridge_handover_age_seconds", "capibridge_rollout_stalled", "capibridge_template_check_failed")).To(Equal(3))
	g.Expect(testutil.CollectAndLint(c)).To(BeEmpty())
}
