package lifecycle

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
)

const grace = 5 * time.Minute

var start = time.Unix(1_800_000_000, 0)

func healthy() *scope {
	cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "lab"}}
	cluster.Status.Initialization = clusterv1.ClusterInitializationStatus{InfrastructureProvisioned: new(true), ControlPlaneInitialized: new(true)}
	cluster.Status.Conditions = []metav1.Condition{{Type: clusterv1.ClusterRemoteConnectionProbeCondition, Status: "True"}}
	return &scope{
		config: &bridgev1.CAPIBridge{}, release: "2", installed: "2", machineAPI: true, controllersRunning: true, cluster: cluster,
		operands: []operand{{deployment: &appsv1.Deployment{Status: appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}}}},
	}
}

func withPrismCondition(reason string) func(*scope) {
	return func(s *scope) { s.prism = &metav1.Condition{Status: "False", Reason: reason} }
}

func inPhase(phase bridgev1.Phase, conditions ...metav1.Condition) func(*scope) {
	return func(s *scope) {
		s.handovers = append(s.handovers, bridgev1.Handover{
			Spec:   bridgev1.HandoverSpec{Subject: bridgev1.Subject{Kind: "MachineSet", Name: "worker"}, Phase: phase},
			Status: bridgev1.HandoverStatus{Conditions: conditions},
		})
	}
}

func TestEachProblemDegradesAfterItsGraceAndClears(t *testing.T) {
	for _, test := range []struct {
		reason    string
		edit      func(*scope)
		after     time.Duration
		available bool
	}{
		{"OperandUnavailable", func(s *scope) { s.operands[0].deployment.Status.AvailableReplicas = 0 }, grace, false},
		{"SyncFailed", func(s *scope) { s.failure = errors.New("forbidden") }, grace, true},
		{"RolloutStuck", func(s *scope) { s.rollingOut, s.waiting = true, "waiting" }, 2 * grace, true},
		{"ClusterNotReady", func(s *scope) { s.cluster = nil }, grace, true},
		{"CredentialsRejected", withPrismCondition(infrav1.CredentialsRejectedReason), grace, true},
		{"CredentialsMissing", func(s *scope) {
			withPrismCondition(infrav1.CredentialsMissingReason)(s)
			inPhase(bridgev1.PhaseClusterAPI)(s)
		}, grace, true},
		{"HandoverStuck", inPhase(bridgev1.PhaseFencing, metav1.Condition{Type: "Progressing", Status: "True", LastTransitionTime: metav1.NewTime(start)}), 6 * grace, true},
		{"WorkerPoolInvalid", func(s *scope) {
			s.config.Status.WorkerPools = []bridgev1.WorkerPoolStatus{{State: bridgev1.WorkerPoolInvalid}}
		}, grace, true},
		{"PermissionDenied", func(s *scope) { s.ownCredentials = []prismhealth.Problem{{Reason: infrav1.PermissionDeniedReason}} }, grace, true},
		{"FailureDomainConflict", func(s *scope) { s.conflictingDomains = []string{"rack-a"} }, 0, true},
		{"RemovalRefused", func(s *scope) { s.removalRefusal = "in use" }, 0, true},
		{"ForeignCRDs", func(s *scope) { s.conflict = &cause{"ForeignCRDs", "theirs"} }, 0, true},
	} {
		t.Run(test.reason, func(t *testing.T) {
			g, s, seen := NewWithT(t), healthy(), firstSeen{}
			s.capiMachines = true
			test.edit(s)
			at := func(s *scope, elapsed time.Duration) ([]cause, time.Duration) {
				return seen.overdue(s.problems(start.Add(elapsed), grace), start.Add(elapsed), asExpected)
			}
			if test.after > 0 {
				g.Expect(s.degraded(first(at(s, 0))).Status).To(Equal(metav1.ConditionFalse))
				due, recheck := at(s, test.after-time.Second)
				g.Expect(due).To(BeEmpty())
				g.Expect(recheck).To(Equal(time.Second))
				g.Expect(s.available(due, true).Status).To(Equal(metav1.ConditionTrue))
			}
			due, _ := at(s, test.after)
			g.Expect(s.degraded(due)).To(And(HaveField("Status", metav1.ConditionTrue), HaveField("Reason", test.reason)))
			g.Expect(s.available(due, true).Status == metav1.ConditionTrue).To(Equal(test.available))

			now := start.Add(test.after)
			g.Expect(first(firstSeen{}.overdue(s.problems(now, grace), now, "Other_"+test.reason))).To(Equal(due), "a restart does not clear it")
			g.Expect(first(at(healthy(), test.after))).To(BeEmpty())
			g.Expect(seen).To(BeEmpty(), "the next time gets its full grace")
		})
	}
}

func first[A, B any](a A, _ B) A { return a }

func TestWaitingForPrismsSettingsIsNoProblem(t *testing.T) {
	g, s := NewWithT(t), healthy()
	withPrismCondition(infrav1.CredentialsMissingReason)(s)
	g.Expect(s.problems(start, grace)).To(BeEmpty())
	g.Expect(s.prismConfigured().Status).To(Equal(metav1.ConditionFalse))
}

func TestUnclaimedVMsAreToldOfAndHoldUpNoUpgrade(t *testing.T) {
	g, s := NewWithT(t), healthy()
	s.unclaimedVMs = &prismhealth.Problem{Message: "unclaimed VMs: worker-a"}
	g.Expect(s.problems(start, grace)).To(BeEmpty())
	g.Expect(s.degraded(nil)).To(Equal(condition("Degraded", false, asExpected, "unclaimed VMs: worker-a")))
}

func TestACrashLoopCountsWhileItsPodIsBrieflyReady(t *testing.T) {
	g, s := NewWithT(t), healthy()
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(start)}}
	s.operands[0].pods = []corev1.Pod{{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Ready: true, RestartCount: 4, State: running}}}}}
	g.Expect(s.problems(start.Add(time.Minute), grace)).To(HaveLen(1))
	g.Expect(s.problems(start.Add(grace), grace)).To(BeEmpty())
}

func TestAnUpgradeKeepsTheOldVersionAndHoldsNewMigrations(t *testing.T) {
	g, s := NewWithT(t), healthy()
	g.Expect(s.gateVerdict().message).To(BeEmpty())
	s.installed, s.rollingOut = "1", true
	g.Expect(s.version()).To(Equal("1"))
	g.Expect(s.progressing(s.available(nil, true)).Reason).To(Equal("Upgrading"))
	g.Expect(s.gateVerdict().message).NotTo(BeEmpty())
}

func TestReplacingAPodIsNotProgressing(t *testing.T) {
	s := healthy()
	s.operands[0].deployment.Status.AvailableReplicas, s.waiting = 0, "waiting"
	NewWithT(t).Expect(s.progressing(s.available(nil, true)).Status).To(Equal(metav1.ConditionFalse))
}

// The manual waits for Progressing to be false before the operator and the CRDs are deleted.
func TestARemovalIsProgressingUntilItIsDone(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*scope)
		want metav1.ConditionStatus
	}{
		"refused":  {func(s *scope) { s.removalRefusal = "in use" }, "True"},
		"failing":  {func(s *scope) { s.failure = errors.New("forbidden") }, "True"},
		"removing": {func(s *scope) { s.removing = true }, "True"},
		"done":     {func(s *scope) { s.removed = true }, "False"},
		"idle":     {func(s *scope) { s.idle = &cause{"UnsupportedPlatform", "idle"} }, "False"},
	} {
		s := healthy()
		s.config.Spec.ManagementState = bridgev1.Removed
		test.edit(s)
		NewWithT(t).Expect(s.progressing(s.available(nil, true)).Status).To(Equal(test.want), name)
	}
}

func TestUpgradeableIsFalseOnlyDuringAHandover(t *testing.T) {
	g, s := NewWithT(t), healthy()
	inPhase(bridgev1.PhaseMachineAPI)(s)
	inPhase(bridgev1.PhaseClusterAPI)(s)
	g.Expect(s.upgradeable().Status).To(Equal(metav1.ConditionTrue))
	inPhase(bridgev1.PhaseReturning)(s)
	g.Expect(s.upgradeable()).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring("machineset/worker"))))
	g.Expect(s.sets()).To(Equal(bridgev1.SetCounts{MachineAPI: 1, Migrating: 1, ClusterAPI: 1}))
}
