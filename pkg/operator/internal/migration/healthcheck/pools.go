package healthcheck

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// A check covers every machine that its selector fits, pools' too: a set that is detached, or
// that an installation made a pool of, would otherwise lose its remediation. The Machine
// API counts only its own Machines in the check's status, so a condition names the others.

// poolsAmong counts the machines that have no Machine API object, by what they belong to.
func (r *reconciler) poolsAmong(ctx context.Context, machines []*clusterv1.Machine) (map[string]int, error) {
	var sets mapiv1beta1.MachineSetList
	if err := r.client.List(ctx, &sets, inNamespace, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	migrated := map[string]bool{}
	for i := range sets.Items {
		migrated[convert.Name(sets.Items[i].Name)] = true
	}
	pools := map[string]int{}
	for _, m := range machines {
		switch deployment, set := m.Labels[clusterv1.MachineDeploymentNameLabel], m.Labels[clusterv1.MachineSetNameLabel]; {
		case migrated[deployment]:
		case deployment != "":
			pools["machinedeployment/"+deployment]++
		case set != "":
			pools["machineset.cluster.x-k8s.io/"+set]++
		default:
			err := r.client.Get(ctx, client.ObjectKey{Namespace: m.Namespace, Name: twinName(m)}, &mapiv1beta1.Machine{})
			if client.IgnoreNotFound(err) != nil {
				return nil, err
			} else if err != nil {
				pools["machine.cluster.x-k8s.io/"+m.Name]++
			}
		}
	}
	return pools, nil
}

func twinName(m *clusterv1.Machine) string {
	return cmp.Or(m.Annotations[names.TwinAnnotation], m.Name)
}

// showPools keeps the original's condition true to the pools that its translation covers.
func (r *reconciler) showPools(ctx context.Context, check *mapiv1beta1.MachineHealthCheck, pools map[string]int) error {
	before := check.DeepCopy()
	at := slices.IndexFunc(check.Status.Conditions, func(c mapiv1beta1.Condition) bool { return c.Type == names.CoversPoolsCondition })
	message := poolsMessage(pools)
	switch {
	case at < 0 && len(pools) == 0, at >= 0 && check.Status.Conditions[at].Message == message:
		return nil
	case len(pools) == 0:
		check.Status.Conditions = slices.Delete(check.Status.Conditions, at, at+1)
	case at >= 0:
		check.Status.Conditions[at].Message = message
	default:
		check.Status.Conditions = append(check.Status.Conditions, mapiv1beta1.Condition{
			Type: names.CoversPoolsCondition, Status: corev1.ConditionTrue, Reason: "SelectorMatches", Message: message, LastTransitionTime: metav1.Now(),
		})
	}
	if err := r.client.Status().Patch(ctx, check, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("writing the condition %s: %w", names.CoversPoolsCondition, err)
	}
	if at < 0 {
		r.events.Eventf(check, nil, corev1.EventTypeWarning, names.CoversPoolsCondition, "Check", "%.1000s", message)
	}
	return nil
}

func poolsMessage(pools map[string]int) string {
	var each []string
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		each = append(each, fmt.Sprintf("%s (%d)", name, pools[name]))
	}
	return "also remediates machines that only Cluster API has, and that this status does not count: " + strings.Join(each, ", ")
}
