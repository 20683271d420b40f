package fleet

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
)

// Problem is something that is wrong with capibridge as a whole, or in doubt.
type Problem struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Problems is empty only while capibridge is known to be healthy.
func (snap *Snapshot) Problems() []Problem {
	out := snap.Components.Problems()
	if idle := idleMessage(&snap.config); idle != "" {
		return append(out, Problem{"Idle", idle})
	}
	if !snap.Fleet.Installed {
		return append(out, Problem{"NotInstalled", NotInstalled})
	}
	out = slices.Concat(out, snap.prismProblems(), snap.forbidden, snap.policyProblems())
	for _, bad := range []metav1.Condition{
		{Type: bridgev1.AvailableCondition, Status: metav1.ConditionFalse},
		{Type: bridgev1.DegradedCondition, Status: metav1.ConditionTrue},
		{Type: bridgev1.PrismConfiguredCondition, Status: metav1.ConditionFalse},
	} {
		c := meta.FindStatusCondition(snap.config.Status.Conditions, bad.Type)
		if c == nil || c.Status != bad.Status {
			continue
		}
		// Degraded has a line for each cause. After some minutes, those include Prism's.
		for line := range strings.SplitSeq(c.Message, "\n") {
			if line == "" || !slices.ContainsFunc(out, func(p Problem) bool { return strings.HasSuffix(p.Message, line) }) {
				out = append(out, Problem{c.Reason, fmt.Sprintf("capibridge has %s=%s: %s", c.Type, c.Status, line)})
			}
		}
	}
	for _, s := range snap.Fleet.clashing {
		out = append(out, Problem{"NameClash", fmt.Sprintf("%s: %s", s, s.Refusal)})
	}
	for _, md := range snap.allDeployments.Items {
		// One that has a status is another installation's.
		if md.Namespace != names.MachineNamespace && md.Status.ObservedGeneration == 0 && md.Spec.Template.Spec.InfrastructureRef.Kind == infrav1.NutanixMachineTemplateKind {
			out = append(out, Problem{"WrongNamespace", fmt.Sprintf(
				"MachineDeployment %s is in %s, where nothing makes its machines; create it in %s", md.Name, md.Namespace, names.MachineNamespace)})
		}
	}
	for _, pool := range snap.config.Status.WorkerPools {
		if pool.State != bridgev1.WorkerPoolCreated {
			out = append(out, Problem{"WorkerPool" + string(pool.State), fmt.Sprintf("worker pool %s is %s: %s", pool.Name, pool.State, pool.Message)})
		}
	}
	return out
}

// prismProblems reads the provider's own conditions, which the operator reports only after a grace period.
func (snap *Snapshot) prismProblems() (out []Problem) {
	for i, cluster := range snap.nutanixClusters.Items {
		if c := meta.FindStatusCondition(cluster.Status.Conditions, infrav1.PrismCentralAvailableCondition); c != nil && c.Status != metav1.ConditionTrue {
			out = append(out, Problem{c.Reason, "Prism Central cannot be used: " + c.Message})
		}
		if p := prismhealth.UnclaimedVMs(&snap.nutanixClusters.Items[i]); p != nil {
			out = append(out, Problem(*p))
		}
	}
	for _, p := range prismhealth.OwnCredentials(snap.vms.Items) {
		out = append(out, Problem(p))
	}
	return out
}

// qualify takes back what a report says on the word of a component that is not running.
func (snap *Snapshot) qualify(r SetReport) SetReport {
	var outages []*Outage
	if o := snap.Components.Operator; o != nil {
		outages = append(outages, o)
		for _, status := range []*metav1.ConditionStatus{&r.Synchronized, &r.Migratable} {
			if *status != "" {
				*status = metav1.ConditionUnknown
			}
		}
	}
	if r.Authority != bridgev1.AuthorityMachineAPI {
		outages = append(outages, snap.Components.Operands...)
	}
	for _, o := range slices.Backward(outages) {
		r.Settled, r.Reason, r.Message = false, o.Reason(), strings.TrimSuffix(o.Summary()+"; "+r.Message, "; ")
	}
	return r
}
