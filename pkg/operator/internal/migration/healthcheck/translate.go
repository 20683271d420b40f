package healthcheck

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

const (
	defaultStartupTimeout = 10 * time.Minute
	// leastStartupTimeout is the shortest that core accepts, other than none.
	leastStartupTimeout = 30 * time.Second
)

// coverage is what a check selects, on both APIs.
type coverage struct {
	// cluster names the operator's Cluster.
	cluster string
	// empty says that no Cluster API Machine is selected, and that nothing was counted.
	empty bool
	// pools counts the machines that have no Machine API object, by what they belong to.
	pools map[string]int
	// onClusterAPI counts those that core will check, and elsewhere the other machines.
	onClusterAPI, elsewhere int
	// healthyElsewhere has the provider IDs of those others that are healthy.
	healthyElsewhere []string
	// selector is the check's, in the keys that Cluster API's Machines carry.
	selector *metav1.LabelSelector
}

// mirroredSelector puts in each key under which the Machines carry a label of their twins'.
// A key that no twin has stays, because a pool's Machines may have it themselves.
func mirroredSelector(selector *metav1.LabelSelector, machines []clusterv1.Machine) *metav1.LabelSelector {
	carried := func(key string) string {
		mirrored := handover.MirroredLabel(key)
		if mirrored != key && slices.ContainsFunc(machines, func(m clusterv1.Machine) bool { return metav1.HasLabel(m.ObjectMeta, mirrored) }) {
			return mirrored
		}
		return key
	}
	out := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for key, value := range selector.MatchLabels {
		out.MatchLabels[carried(key)] = value
	}
	for _, requirement := range selector.MatchExpressions {
		requirement.Key = carried(requirement.Key)
		out.MatchExpressions = append(out.MatchExpressions, *requirement.DeepCopy())
	}
	return out
}

// coverageOf returns nil until the operator's Cluster exists.
func (r *reconciler) coverageOf(ctx context.Context, check *mapiv1beta1.MachineHealthCheck) (*coverage, error) {
	var clusters clusterv1.ClusterList
	if err := r.client.List(ctx, &clusters, inNamespace, client.MatchingLabels{packaging.ManagedByLabel: packaging.ManagedBy}); err != nil || len(clusters.Items) == 0 {
		return nil, err
	}
	selector, err := metav1.LabelSelectorAsSelector(&check.Spec.Selector)
	if err != nil {
		return nil, reconcile.TerminalError(err)
	}
	var machines clusterv1.MachineList
	if err := r.client.List(ctx, &machines, inNamespace, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	covered := &coverage{cluster: clusters.Items[0].Name, selector: mirroredSelector(&check.Spec.Selector, machines.Items)}
	mirrored, err := metav1.LabelSelectorAsSelector(covered.selector)
	if err != nil {
		return nil, reconcile.TerminalError(err)
	}
	var selected []*clusterv1.Machine
	checkedByCore := map[string]bool{}
	for i := range machines.Items {
		m := &machines.Items[i]
		if m.Spec.ClusterName != covered.cluster || !mirrored.Matches(labels.Set(m.Labels)) {
			continue
		}
		selected = append(selected, m)
		if !annotations.HasPaused(m) && !annotations.HasSkipRemediation(m) {
			covered.onClusterAPI++
			checkedByCore[twinName(m)] = true
		}
	}
	if len(selected) == 0 {
		covered.empty = true
		return covered, nil
	}
	if covered.pools, err = r.poolsAmong(ctx, selected); err != nil {
		return nil, err
	}
	var others mapiv1beta1.MachineList
	if err := r.client.List(ctx, &others, inNamespace, client.MatchingLabelsSelector{Selector: selector}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range others.Items {
		if m := &others.Items[i]; !checkedByCore[m.Name] {
			healthy, err := r.healthy(ctx, check, m)
			if err != nil {
				return nil, err
			}
			covered.elsewhere++
			if healthy {
				covered.healthyElsewhere = append(covered.healthyElsewhere, ptr.Deref(m.Spec.ProviderID, ""))
			}
		}
	}
	slices.Sort(covered.healthyElsewhere)
	return covered, nil
}

// healthy counts as the Machine API does: a machine is not healthy from the
// moment that a condition appears, well before its timeout allows remediation.
func (r *reconciler) healthy(ctx context.Context, check *mapiv1beta1.MachineHealthCheck, m *mapiv1beta1.Machine) (bool, error) {
	if !m.DeletionTimestamp.IsZero() || m.Status.NodeRef == nil || ptr.Deref(m.Status.Phase, "") == mapiv1beta1.PhaseFailed {
		return false, nil
	}
	node := &corev1.Node{}
	if err := r.client.Get(ctx, client.ObjectKey{Name: m.Status.NodeRef.Name}, node); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return !slices.ContainsFunc(check.Spec.UnhealthyConditions, func(bad mapiv1beta1.UnhealthyCondition) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == bad.Type && c.Status == bad.Status })
	}), nil
}

func translate(from *mapiv1beta1.MachineHealthCheck, covered *coverage, to *clusterv1.MachineHealthCheck) {
	metav1.SetMetaDataLabel(&to.ObjectMeta, names.HealthCheckLabel, convert.Name(from.Name))
	metav1.SetMetaDataAnnotation(&to.ObjectMeta, names.HealthCheckLabel, from.Name)
	copyPause(from, to)

	to.Spec = clusterv1.MachineHealthCheckSpec{ClusterName: covered.cluster, Selector: *covered.selector}
	// Core refuses an empty selector, which to the Machine API means every machine.
	to.Spec.Selector.MatchLabels = labels.Merge(to.Spec.Selector.MatchLabels, labels.Set{clusterv1.ClusterNameLabel: covered.cluster})

	startup := ptr.Deref(from.Spec.NodeStartupTimeout, metav1.Duration{Duration: defaultStartupTimeout}).Duration
	if startup != 0 {
		startup = max(startup, leastStartupTimeout)
	}
	to.Spec.Checks.NodeStartupTimeoutSeconds = seconds(startup)
	for _, c := range from.Spec.UnhealthyConditions {
		to.Spec.Checks.UnhealthyNodeConditions = append(to.Spec.Checks.UnhealthyNodeConditions,
			clusterv1.UnhealthyNodeCondition{Type: c.Type, Status: c.Status, TimeoutSeconds: seconds(c.Timeout.Duration)})
	}

	limit := intstr.FromInt32(handover.Budget(from.Spec.MaxUnhealthy, covered.onClusterAPI+covered.elsewhere, covered.elsewhere-len(covered.healthyElsewhere)))
	if own := from.Spec.MaxUnhealthy; covered.empty {
		// The first machine to arrive is not remediated until the others have been counted.
		limit = intstr.FromInt32(0)
	} else if covered.elsewhere == 0 && own != nil && strings.HasSuffix(own.StrVal, "%") {
		// Core can work a percentage out for itself, also while the operator is down.
		limit = *own
	}
	to.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo = &limit
	// Core lowers the limit for each of these that fails later, also while the operator is down.
	delete(to.Annotations, names.HealthyElsewhereAnnotation)
	if len(covered.healthyElsewhere) > 0 {
		to.Annotations[names.HealthyElsewhereAnnotation] = strings.Join(covered.healthyElsewhere, ",")
	}
}

// seconds rounds up, so that nothing is remediated sooner than it would have been.
func seconds(d time.Duration) *int32 {
	return ptr.To(int32(min(math.Ceil(d.Seconds()), math.MaxInt32)))
}
