package migration

import (
	"context"
	"fmt"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// pair is one machine as both APIs see it. Either side can be missing.
type pair struct {
	// name is the twin's.
	name    string
	twin    *mapiv1beta1.Machine
	machine *clusterv1.Machine
	infra   *infrav1.NutanixMachine
}

// onClusterAPI says whether Cluster API has authority over the machine. With no
// twin, it is either one that Cluster API has just made, or one that the bridge
// built for a twin which the Machine API then deleted.
func (p *pair) onClusterAPI() bool {
	if p.twin == nil {
		return p.machine != nil && !held(p.machine)
	}
	return hasFinalizer(p.twin, names.Finalizer)
}

func (p *pair) onMachineAPI() bool { return p.twin != nil && !p.onClusterAPI() }

func (p *pair) deleting() bool {
	return p.twin != nil && deleting(p.twin) || p.onClusterAPI() && p.machine != nil && deleting(p.machine)
}

// infraDeletedInWaiting says whether a NutanixMachine that is not released yet has been deleted from under a twin that stays.
func (p *pair) infraDeletedInWaiting() bool {
	waiting := p.machine == nil || held(p.machine)
	return waiting && p.infra != nil && deleting(p.infra) && !p.deleting() && p.twin != nil && providerID(p.twin) != ""
}

// confirmedID is the provider ID that the provider has accepted for the machine, or is empty.
func (p *pair) confirmedID() string {
	if p.infra == nil || p.infra.Status.VMUUID == "" {
		return ""
	}
	return infrav1.ProviderIDPrefix + p.infra.Status.VMUUID
}

// surplus says whether the provider has refused the machine a VM, because its set has enough.
func (p *pair) surplus() bool {
	if p.infra == nil || p.infra.Spec.ProviderID != "" {
		return false
	}
	c := meta.FindStatusCondition(p.infra.Status.Conditions, infrav1.ReadyCondition)
	return c != nil && c.Reason == infrav1.SurplusReason
}

func (p *pair) created() time.Time {
	if p.twin != nil {
		return p.twin.CreationTimestamp.Time
	}
	return p.machine.CreationTimestamp.Time
}

// failure returns what the provider cannot get past without help, or nil.
func (p *pair) failure() *metav1.Condition {
	if p.infra == nil {
		return nil
	}
	c := meta.FindStatusCondition(p.infra.Status.Conditions, infrav1.ReadyCondition)
	if c == nil || c.Status != metav1.ConditionFalse {
		return nil
	}
	if c.Reason == infrav1.VMNotFoundReason || c.Reason == infrav1.InvalidSpecReason && p.infra.Spec.ProviderID == "" {
		return c
	}
	return nil
}

// progress is the provider's last word on the machine, for a message.
func (p *pair) progress() string {
	if p.infra != nil {
		if c := meta.FindStatusCondition(p.infra.Status.Conditions, infrav1.ReadyCondition); c != nil && c.Message != "" {
			return ": " + c.Message
		}
	}
	return ""
}

func providerID(twin *mapiv1beta1.Machine) string { return ptr.Deref(twin.Spec.ProviderID, "") }
func phase(twin *mapiv1beta1.Machine) string      { return ptr.Deref(twin.Status.Phase, "") }

// untouched says whether the Machine API has done nothing about a Machine. It
// adds its finalizer first, so behind the fence such a Machine will never have
// a VM unless Cluster API makes one.
func untouched(twin *mapiv1beta1.Machine) bool {
	return !hasFinalizer(twin, mapiv1beta1.MachineFinalizer) && providerID(twin) == "" && phase(twin) == ""
}

// unsettled says why a Machine of the Machine API cannot be handed over now, or is empty.
func unsettled(twin *mapiv1beta1.Machine) string {
	switch {
	case deleting(twin):
		return fmt.Sprintf("Machine %s is being deleted", twin.Name)
	case phase(twin) == mapiv1beta1.PhaseFailed:
		return fmt.Sprintf("Machine %s has failed: %s", twin.Name, ptr.Deref(twin.Status.ErrorMessage, "no reason was given"))
	case providerID(twin) == "" && !untouched(twin):
		return fmt.Sprintf("Machine %s has no VM yet", twin.Name)
	default:
		return ""
	}
}

// hasNode says whether the twin's Node still exists.
func (w *world) hasNode(ctx context.Context, twin *mapiv1beta1.Machine) (bool, error) {
	if twin == nil || twin.Status.NodeRef == nil {
		return false, nil
	}
	node := &corev1.Node{}
	if err := w.api.Get(ctx, client.ObjectKey{Name: twin.Status.NodeRef.Name}, node); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return !deleting(node), nil
}

// each works on several pairs at a time. One pair's failure does not keep the
// others from their turn. It returns the obstacles that they name.
func each(pairs []*pair, work func(*pair) (obstacle string, err error)) ([]string, error) {
	found := make([]string, len(pairs))
	var group errgroup.Group
	group.SetLimit(8)
	for i, p := range pairs {
		group.Go(func() (err error) {
			if found[i], err = work(p); err != nil {
				return fmt.Errorf("machine %s: %w", p.name, err)
			}
			return nil
		})
	}
	err := group.Wait()
	var obstacles []string
	for _, obstacle := range found {
		if obstacle != "" {
			obstacles = append(obstacles, obstacle)
		}
	}
	return obstacles, err
}

// waitForPairs is each, waiting on the obstacles.
func waitForPairs(pairs []*pair, work func(*pair) (string, error)) error {
	obstacles, err := each(pairs, work)
	if err != nil {
		return err
	}
	return waitForEach(reasonMachines, obstacles)
}
