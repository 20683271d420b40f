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

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

func TestMetrics(t *testing.T) {
	g, now := NewWithT(t), clocktesting.NewFakeClock(time.Now())
	condition := func(kind string, status metav1.ConditionStatus, reason string, age time.Duration) metav1.Condition {
		return metav1.Condition{Type: kind, Status: status, Reason: reason, LastTransitionTime: metav1.NewTime(now.Now().Add(-age))}
	}
	machine := func(name string, conditions ...metav1.Condition) *infrav1.NutanixMachine {
		return &infrav1.NutanixMachine{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: infrav1.NutanixMachineStatus{Conditions: conditions}}
	}
	scheme := runtime.NewScheme()
	g.Expect(infrav1.AddToScheme(scheme)).To(Succeed())
	m := New(fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		machine("ready", condition("Ready", "True", "Ready", time.Hour), condition("PrismCentralAvailable", "False", "CredentialsRejected", 0)),
		machine("young", condition("Ready", "False", "VMCreating", time.Minute)),
		machine("stuck", condition("Ready", "False", "VMCreating", time.Hour)),
		machine("paused", condition("Ready", "False", "VMCreating", time.Hour), condition("Paused", "True", "Paused", 0)),
	).Build(), now)
	m.ObserveRequest(prism.V4, "get VM", 200, time.Second)
	m.ObserveRequest(prism.V4, "get VM", 0, time.Second)
	m.ObserveProvisioning(time.Minute)

	text, err := testutil.CollectAndFormat(m, expfmt.TypeTextPlain, "capibridge_machines", "capibridge_machines_stuck", "capibridge_prism_credentials_rejected",
		"capibridge_prism_requests_total", "capibridge_prism_request_duration_seconds", "capibridge_machine_provision_duration_seconds")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Split(string(text), "\n")).To(ContainElements(
		`capibridge_machines{reason="Ready"} 1`, `capibridge_machines{reason="VMCreating"} 2`, `capibridge_machines_stuck{reason="VMCreating"} 1`,
		`capibridge_prism_credentials_rejected 1`, `capibridge_machine_provision_duration_seconds_sum 60`,
		`capibridge_prism_requests_total{api="v4",code="200",operation="get VM"} 1`, `capibridge_prism_requests_total{api="v4",code="error",operation="get VM"} 1`,
		`capibridge_prism_request_duration_seconds_sum{api="v4",operation="get VM"} 2`,
	))
	g.Expect(testutil.CollectAndLint(m)).To(BeEmpty())
}

func TestAnUnknownNumberOfUnclaimedVMsIsNotZero(t *testing.T) {
	g := NewWithT(t)
	cluster := func(name string, claimed metav1.ConditionStatus, count int32) *infrav1.NutanixCluster {
		return &infrav1.NutanixCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}, Status: infrav1.NutanixClusterStatus{
			Conditions: []metav1.Condition{{Type: infrav1.VMsClaimedCondition, Status: claimed}}, UnclaimedVMCount: count,
		}}
	}
	scheme := runtime.NewScheme()
	g.Expect(infrav1.AddToScheme(scheme)).To(Succeed())
	m := New(fake.NewClientBuilder().WithScheme(scheme).WithObjects(
		cluster("none", "True", 0), cluster("some", "False", 30), cluster("unknown", "Unknown", 0), cluster("last-known", "Unknown", 2),
	).Build(), clocktesting.NewFakeClock(time.Now()))
	text, err := testutil.CollectAndFormat(m, expfmt.TypeTextPlain, "capibridge_unclaimed_vms")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Split(strings.TrimSpace(string(text)), "\n")[2:]).To(ConsistOf(
		`capibridge_unclaimed_vms{nutanixcluster="ns/none"} 0`, `capibridge_unclaimed_vms{nutanixcluster="ns/some"} 30`,
		`capibridge_unclaimed_vms{nutanixcluster="ns/last-known"} 2`,
	))
}
