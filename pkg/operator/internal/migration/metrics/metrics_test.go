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
	c := &collector{clock: clocktesting.NewFakePassiveClock(now), reader: fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		pool,
		handover("MachineSet", "done", bridgev1.PhaseClusterAPI, bridgev1.SynchronizedCondition),
		handover("MachineSet", "moving", bridgev1.PhaseFencing, bridgev1.ProgressingCondition),
		handover("Machine", "lone", bridgev1.PhaseClusterAPI, bridgev1.SynchronizedCondition),
	).Build()}

	text, err := testutil.CollectAndFormat(c, expfmt.TypeTextPlain, "capibridge_sets", "capibridge_set_synchronized", "capibridge_handover_age_seconds")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Split(string(text), "\n")).To(ContainElements(
		`capibridge_sets{authority="ClusterAPI",phase="ClusterAPI"} 1`,
		`capibridge_sets{authority="Migrating",phase="Fencing"} 1`,
		`capibridge_sets{authority="MachineAPI",phase="MachineAPI"} 0`,
		`capibridge_set_synchronized{authority="ClusterAPI",kind="Machine",name="lone"} 1`,
		`capibridge_set_synchronized{authority="Migrating",kind="MachineSet",name="moving"} 0`,
		`capibridge_set_synchronized{authority="ClusterAPI",kind="MachineDeployment",name="pool"} 1`,
		`capibridge_handover_age_seconds{kind="MachineSet",name="moving"} 90`,
	))
	g.Expect(testutil.CollectAndCount(c, "capibridge_handover_age_seconds")).To(Equal(1))
	g.Expect(testutil.CollectAndLint(c)).To(BeEmpty())
}
