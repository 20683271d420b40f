package rollout

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

func TestBudgets(t *testing.T) {
	for _, c := range []struct {
		surge, unavailable string
		replicas           int
		want               [2]int
	}{
		{"25%", "25%", 10, [2]int{3, 2}},
		{"0", "10%", 3, [2]int{0, 1}},
		{"5", "5", 2, [2]int{2, 2}},
	} {
		// The surge comes from the rollout, and the rest from the policy.
		r, policy := &bridgev1.MachineRollout{}, &bridgev1.MachineRolloutPolicy{}
		r.Spec.MaxSurge = new(intstr.Parse(c.surge))
		policy.Spec.MaxSurge, policy.Spec.MaxUnavailable = new(intstr.FromInt32(9)), new(intstr.Parse(c.unavailable))
		pace := PaceOf(r, policy, &clusterv1.MachineDeployment{}, c.replicas)
		NewWithT(t).Expect([2]int{pace.Surge, pace.Unavailable}).To(Equal(c.want), "%v", c)
	}
	NewWithT(t).Expect(PaceOf(nil, nil, &clusterv1.MachineDeployment{}, 3)).To(Equal(Pace{Surge: 1, Deadline: 30 * time.Minute}))
}

// Berlin's clocks go forward in the night to Sunday, 29 March 2026.
func TestWindows(t *testing.T) {
	policy := bridgev1.MachineRolloutPolicySpec{TimeZone: "Europe/Berlin", Windows: []bridgev1.MaintenanceWindow{
		{Days: []bridgev1.Weekday{"Saturday"}, Start: "22:00", End: "06:00"},
		{Days: []bridgev1.Weekday{"Wednesday"}, Start: "00:00", End: "00:00"},
	}}
	for now, want := range map[string]string{
		"2026-03-28T20:59:00Z": "2026-03-28T21:00:00Z",
		"2026-03-28T21:00:00Z": "2026-03-28T21:00:00Z",
		"2026-03-29T03:59:00Z": "2026-03-29T03:59:00Z",
		"2026-03-29T04:00:00Z": "2026-03-31T22:00:00Z",
		"2026-04-01T21:59:00Z": "2026-04-01T21:59:00Z",
		"2026-04-01T22:00:00Z": "2026-04-04T20:00:00Z",
	} {
		g := NewWithT(t)
		at, err := time.Parse(time.RFC3339, now)
		g.Expect(err).NotTo(HaveOccurred())
		opening, err := NextOpening(policy, at)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(opening.UTC().Format(time.RFC3339)).To(Equal(want), "at %s", now)
	}
}
