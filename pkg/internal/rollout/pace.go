// Package rollout holds what the operator, core and the CLI must agree on about replacing a set's machines. It is pure.
package rollout

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// DefaultDeadline leaves a VM time to boot twice, as RHCOS does when its image is older than the cluster.
const DefaultDeadline = 30 * time.Minute

// Pace is a RolloutPace with its defaults, for a set of a given size.
type Pace struct {
	Surge, Unavailable int
	MinReady, Deadline time.Duration
}

// PaceOf takes each setting from the rollout, or else from the policy. Either may be nil.
func PaceOf(r *bridgev1.MachineRollout, policy *bridgev1.MachineRolloutPolicy, deployment *clusterv1.MachineDeployment, replicas int) Pace {
	var own, declared bridgev1.RolloutPace
	if r != nil {
		own = r.Spec.RolloutPace
	}
	if policy != nil {
		declared = policy.Spec.RolloutPace
	}
	scaled := func(budget *intstr.IntOrString, roundUp bool) int {
		// The schema lets in no other form.
		n, _ := intstr.GetScaledValueFromIntOrPercent(budget, replicas, roundUp)
		return min(n, replicas)
	}
	seconds := func(n *int32) time.Duration { return time.Duration(ptr.Deref(n, 0)) * time.Second }
	p := Pace{
		Surge:       scaled(cmp.Or(own.MaxSurge, declared.MaxSurge, new(intstr.FromInt32(1))), true),
		Unavailable: scaled(cmp.Or(own.MaxUnavailable, declared.MaxUnavailable, new(intstr.FromInt32(0))), false),
		MinReady:    seconds(cmp.Or(own.MinReadySeconds, declared.MinReadySeconds, deployment.Spec.Template.Spec.MinReadySeconds)),
		Deadline:    cmp.Or(seconds(cmp.Or(own.ProgressDeadlineSeconds, declared.ProgressDeadlineSeconds)), DefaultDeadline),
	}
	if p.Surge == 0 {
		// A percentage of a small set rounds down to none.
		p.Unavailable = max(p.Unavailable, 1)
	}
	return p
}
