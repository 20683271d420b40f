package lifecycle

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/internal/summary"
)

const asExpected = bridgev1.AsExpectedReason

func condition(kind string, status bool, reason, message string) metav1.Condition {
	c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	if status {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// version is the release to report. With no operands, the operator is all there is to upgrade.
func (s *scope) version() string {
	if s.idle != nil || s.removed {
		return s.release
	}
	return s.installed
}

func (s *scope) unmanaged() bool {
	return s.idle == nil && s.config.Spec.ManagementState == bridgev1.Unmanaged
}

// updating says that an operand is taking on new settings. A pod that is only being replaced is not.
func (s *scope) updating() bool {
	return slices.ContainsFunc(s.operands, func(o operand) bool {
		return o.deployment.Status.UpdatedReplicas < o.deployment.Status.Replicas
	})
}

// available stays true, once it is, until an operand has been down for the grace period.
func (s *scope) available(due []cause, was bool) metav1.Condition {
	is := func(status bool, reason, message string) metav1.Condition {
		return condition(bridgev1.AvailableCondition, status, reason, message)
	}
	down := slices.IndexFunc(due, func(f cause) bool { return f.reason == operandUnavailable })
	switch {
	case s.idle != nil:
		return is(true, s.idle.reason, s.idle.message)
	case (s.removed || s.removing) && s.config.Spec.ManagementState == bridgev1.Removed:
		return is(true, "Removed", "capibridge is idle: spec.managementState is Removed")
	case s.conflict != nil && (s.givingWay || s.installed == ""):
		return is(!s.inUse(), s.conflict.reason, "capibridge is idle: "+s.conflict.message)
	case s.installed == "" && s.unmanaged():
		return is(true, "Unmanaged", "capibridge is idle: spec.managementState is Unmanaged")
	case down >= 0:
		return is(false, due[down].reason, due[down].message)
	case !was && s.installed == "":
		return is(false, "Installing", s.waiting)
	case !was && s.notReadyMessage() != "":
		return is(false, "Installing", s.notReadyMessage())
	case !s.machineAPI:
		return is(true, "NoMachineAPI", "Cluster API is running. This cluster has no Machine API, so there is nothing to migrate")
	}
	return is(true, asExpected, "Cluster API is running")
}

// notReadyMessage says what keeps an installed release from looking after machines.
func (s *scope) notReadyMessage() string {
	for _, o := range s.operands {
		if o.deployment.Status.AvailableReplicas == 0 {
			return "deployment/" + o.deployment.Name + " has no available pod"
		}
	}
	return clusterNotReadyMessage(s.cluster)
}

func (s *scope) progressing(available metav1.Condition) metav1.Condition {
	is := func(status bool, reason, message string) metav1.Condition {
		return condition(bridgev1.ProgressingCondition, status, reason, strings.TrimSuffix(message, ": "))
	}
	switch {
	case s.unmanaged():
		return is(false, "Unmanaged", "spec.managementState is Unmanaged, so the components are neither repaired nor upgraded")
	case s.stoppingPod != "":
		return is(true, "Removing", "Removing the components: waiting for pod/"+s.stoppingPod+" in "+names.OperatorNamespace+" to stop")
	case s.removing:
		return is(true, "Removing", "Removing the components")
	case s.config.Spec.ManagementState == bridgev1.Removed && !s.removed && s.idle == nil:
		// Whoever waits for the end of a removal goes on to delete the operator and the CRDs.
		return is(true, "RemovalPending", "Nothing is removed yet: "+cmp.Or(s.removalRefusal, "see the operator's log"))
	case s.rollingOut && s.installed != "":
		return is(true, "Upgrading", "Upgrading to "+s.release+": "+s.waiting)
	case s.rollingOut || available.Reason == "Installing":
		return is(true, "Installing", "Installing "+s.release+": "+cmp.Or(s.waiting, s.notReadyMessage()))
	case s.updating():
		return is(true, "Reconfiguring", "Applying new settings: "+s.waiting)
	}
	return is(false, asExpected, "")
}

// degraded also tells of unclaimed VMs, and of a Prism Central that no machine needs.
// They alone do not make it true: that would hold up the cluster's upgrades for nothing.
func (s *scope) degraded(due []cause) metav1.Condition {
	var reasons, messages []string
	for _, f := range due {
		reasons, messages = append(reasons, f.reason), append(messages, f.message)
	}
	if s.unclaimedVMs != nil {
		messages = append(messages, s.unclaimedVMs.Message)
	}
	if fault := s.prismFault(); fault != "" && !s.inUse() {
		messages = append(messages, fault)
	}
	slices.Sort(reasons)
	message := strings.Join(messages, "\n")
	// A condition's message has a limit, and one over it would keep any status from being written.
	message = strings.ToValidUTF8(message[:min(len(message), 8192)], "")
	return condition(bridgev1.DegradedCondition, len(due) > 0, cmp.Or(strings.Join(slices.Compact(reasons), "_"), asExpected), message)
}

func (s *scope) upgradeable() metav1.Condition {
	var moving []string
	for _, h := range s.handovers {
		if h.Spec.Phase.Authority() == bridgev1.AuthorityMigrating {
			moving = append(moving, subjectName(h))
		}
	}
	switch {
	case len(moving) > 0:
		return condition(bridgev1.UpgradeableCondition, false, "HandoverInProgress", "wait for the handover of "+summary.Join(moving, ", ")+": see oc capi status")
	case s.unmanaged() && s.inUse():
		return condition(bridgev1.UpgradeableCondition, false, "Unmanaged", "set spec.managementState to Managed in capibridge/cluster")
	}
	return condition(bridgev1.UpgradeableCondition, true, asExpected, "")
}

func (s *scope) conflicting() metav1.Condition {
	switch {
	case s.conflict != nil:
		return condition(bridgev1.ConflictingCondition, true, s.conflict.reason, s.conflict.message)
	case s.olmCopy:
		return condition(bridgev1.ConflictingCondition, true, "InstalledTwice",
			"OLM has installed a second copy of the operator, deployment/"+packaging.OLMDeployment+", which stands by. Its ClusterServiceVersion now owns "+
				"this copy's service account, so delete its Subscription, then the ClusterServiceVersion with --cascade=orphan, and then that Deployment")
	}
	return condition(bridgev1.ConflictingCondition, false, asExpected, "")
}

func (s *scope) prismConfigured() metav1.Condition {
	switch {
	case s.platform.Unconfigured != "":
		return condition(bridgev1.PrismConfiguredCondition, false, "NotConfigured", s.platform.Unconfigured)
	case s.prismUnconfigured():
		return condition(bridgev1.PrismConfiguredCondition, false, s.prism.Reason, s.prism.Message)
	case s.prism == nil:
		return metav1.Condition{Type: bridgev1.PrismConfiguredCondition, Status: metav1.ConditionUnknown, Reason: "NotChecked"}
	}
	return condition(bridgev1.PrismConfiguredCondition, true, asExpected, "")
}
