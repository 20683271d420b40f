package prismhealth_test

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
)

func TestEachFailingSecretIsReportedOnce(t *testing.T) {
	machine := func(name, secret string, conditions ...metav1.Condition) (m infrav1.NutanixMachine) {
		if m.Name, m.Status.Conditions = name, conditions; secret != "" {
			m.Spec.CredentialsSecret = &infrav1.LocalReference{Name: secret}
		}
		return m
	}
	rejected := metav1.Condition{Type: infrav1.PrismCentralAvailableCondition, Status: "False", Reason: infrav1.CredentialsRejectedReason, Message: "401"}
	NewWithT(t).Expect(prismhealth.OwnCredentials([]infrav1.NutanixMachine{
		machine("b", "own", rejected),
		machine("a", "own", rejected),
		machine("default", "", rejected),
		machine("new", "other"),
		machine("well", "other", metav1.Condition{Type: infrav1.PrismCentralAvailableCondition, Status: "True"}),
		machine("paused", "other", rejected, metav1.Condition{Type: infrav1.PausedCondition, Status: "True"}),
	})).To(ConsistOf(prismhealth.Problem{Reason: "CredentialsRejected", Message: "Prism Central cannot be used with secret/own, for a, b: 401"}))
}

func TestNotKnowingOfUnclaimedVMsIsAProblem(t *testing.T) {
	g, cluster := NewWithT(t), &infrav1.NutanixCluster{}
	g.Expect(prismhealth.UnclaimedVMs(cluster)).To(BeNil())
	for status, want := range map[metav1.ConditionStatus]OmegaMatcher{
		"True": BeNil(), "False": HaveField("Message", "why"), "Unknown": HaveField("Message", "why"),
	} {
		cluster.Status.Conditions = []metav1.Condition{{Type: infrav1.VMsClaimedCondition, Status: status, Message: "why"}}
		g.Expect(prismhealth.UnclaimedVMs(cluster)).To(want)
	}
}
