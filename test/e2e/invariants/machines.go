package invariants

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

type api string

const (
	machineAPI api = "Machine API"
	clusterAPI api = "Cluster API"
)

// revision is a resourceVersion. One etcd holds every kind, so revisions put
// the changes to both APIs' objects in their true order.
type revision int64

const never = revision(math.MaxInt64)

func revisionOf(object metav1.Object) revision {
	n, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	return revision(n)
}

type span struct{ from, until revision }

// machine is what has been seen of one Machine object, in either API.
type machine struct {
	api       api
	name, set string
	vm        string
	// acting is when its API was free to act on its VM.
	acting []span
	// markedAt is since when it has been marked for deletion.
	markedAt revision
	// deletingAt is when its deletion began.
	deletingAt     revision
	deleting, gone bool
	// condemned means that it was being deleted while its API was free to act.
	condemned bool
	// undrainable means that it may go without a drain.
	undrainable bool
	unhealthy   bool
	// settings are those that a Machine API Machine gives its Node.
	settings nodeSettings
}

type setKey struct {
	api  api
	name string
}

type scale struct {
	replicas int32
	// loweredAt is when replicas last went down.
	loweredAt revision
	// most is the highest that replicas has been, and lowered the sum of its falls.
	most, lowered int32
}

type history struct {
	machines     map[types.UID]*machine
	byName, byVM map[string][]*machine
	scales       map[setKey]scale
	converted    map[types.UID]bool
	// vms maps the UUIDs of the VMs that clients have made to their names.
	vms map[string]string
	// rolled holds the MachineDeployments for which core has made a MachineSet, and outdated their Nodes that it has tainted.
	rolled, outdated map[string]bool
	// given has an entry for each MachineDeployment that has ever had Node settings in its template.
	given map[string]nodeSettings
}

func newHistory() history {
	return history{
		machines: map[types.UID]*machine{}, byName: map[string][]*machine{}, byVM: map[string][]*machine{},
		scales: map[setKey]scale{}, converted: map[types.UID]bool{}, vms: map[string]string{},
		rolled: map[string]bool{}, outdated: map[string]bool{}, given: map[string]nodeSettings{},
	}
}

func (h history) scaled(api api, set metav1.Object, replicas *int32) {
	key := setKey{api, set.GetName()}
	now := h.scales[key]
	now.replicas = ptr.Deref(replicas, 1)
	now.most = max(now.most, now.replicas)
	if fall := h.scales[key].replicas - now.replicas; fall > 0 {
		now.loweredAt, now.lowered = revisionOf(set), now.lowered+fall
	}
	h.scales[key] = now
}

// twins returns every Machine object that has stood for a VM or Node of that name.
func (h history) twins(name string) []*machine {
	all := slices.Clone(h.byName[name])
	for _, m := range h.byName[name] {
		all = append(all, h.byVM[m.vm]...)
	}
	return all
}

// sighting is one version of a Machine, in terms common to both APIs.
type sighting struct {
	api                  api
	object               metav1.Object
	providerID           string
	acting, marked, gone bool
}

func (w *Watcher) onMachineAPIMachine(object *mapiv1beta1.Machine, gone bool) {
	authority := object.Status.AuthoritativeAPI
	m, newVM := w.record(sighting{
		api: machineAPI, object: object, providerID: ptr.Deref(object.Spec.ProviderID, ""), gone: gone,
		// Its controller goes no further than adding this finalizer, or than seeing another authority.
		acting: slices.Contains(object.Finalizers, mapiv1beta1.MachineFinalizer) && (authority == "" || authority == mapiv1beta1.MachineAuthorityMachineAPI),
		marked: object.Annotations[names.MAPIDeleteAnnotation]+object.Annotations[names.MAPILegacyDeleteAnnotation] != "",
	})
	m.undrainable = metav1.HasAnnotation(object.ObjectMeta, names.MAPIExcludeDrainAnnotation)
	m.settings = settingsOf(object.Spec.Labels, object.Spec.Taints)
	if owner := metav1.GetControllerOf(object); owner != nil {
		m.set = owner.Name
	}
	if newVM {
		w.compareSettings(object, m.vm)
	}
}

func (w *Watcher) onClusterAPIMachine(object *clusterv1.Machine, gone bool) {
	m, _ := w.record(sighting{
		api: clusterAPI, object: object, providerID: object.Spec.ProviderID, gone: gone,
		acting: !metav1.HasAnnotation(object.ObjectMeta, clusterv1.PausedAnnotation),
		marked: metav1.HasAnnotation(object.ObjectMeta, clusterv1.DeleteMachineAnnotation),
	})
	m.undrainable = metav1.HasAnnotation(object.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation) ||
		ptr.Deref(object.Spec.Deletion.NodeDrainTimeoutSeconds, 0) > 0
	m.unhealthy = m.unhealthy || meta.IsStatusConditionFalse(object.Status.Conditions, clusterv1.MachineHealthCheckSucceededCondition)
	if deployment := object.Labels[clusterv1.MachineDeploymentNameLabel]; deployment != "" {
		m.set = deployment
	}
}

// record adds a sighting to a Machine's history, and says whether it is the first to name a VM.
func (w *Watcher) record(s sighting) (m *machine, newVM bool) {
	h, now := w.history, revisionOf(s.object)
	if m = h.machines[s.object.GetUID()]; m == nil {
		m = &machine{api: s.api, name: s.object.GetName(), markedAt: never, deletingAt: never}
		h.machines[s.object.GetUID()], h.byName[m.name] = m, append(h.byName[m.name], m)
	}
	switch vm := strings.TrimPrefix(s.providerID, "nutanix://"); {
	case vm == "" || vm == m.vm:
	case m.vm == "":
		m.vm, h.byVM[vm], newVM = vm, append(h.byVM[vm], m), true
	default:
		w.breach(OneVMPerMachine, "the %s Machine %s went from VM %s to VM %s", m.api, m.name, m.vm, vm)
	}

	wasActing := len(m.acting) > 0 && m.acting[len(m.acting)-1].until == never
	switch acting := s.acting && !s.gone; {
	case acting && !wasActing:
		m.acting = append(m.acting, span{from: now, until: never})
	case !acting && wasActing:
		m.acting[len(m.acting)-1].until = now
	}
	m.gone, m.deleting = s.gone, s.gone || s.object.GetDeletionTimestamp() != nil
	if m.deleting {
		m.deletingAt = min(m.deletingAt, now)
	}
	m.condemned = m.condemned || s.acting && m.deleting
	if m.markedAt = min(m.markedAt, now); !s.marked {
		m.markedAt = never
	}

	if m.vm != "" && (newVM || s.acting && !wasActing) {
		w.suspect(OneAuthority, func() error { return overlap(h.byVM[m.vm]) })
	}
	if m.gone && !w.options.ForeignMachines {
		w.suspect(OneVMPerMachine, func() error { return w.orphanOf(m) })
	}
	return m, newVM
}

// overlap returns an error if two of a VM's Machines were ever free to act at once.
func overlap(machines []*machine) error {
	for i, a := range machines {
		for _, b := range machines[:i] {
			for _, x := range a.acting {
				for _, y := range b.acting {
					if from := max(x.from, y.from); from < min(x.until, y.until) {
						return fmt.Errorf("from resourceVersion %d, both the %s Machine %s and the %s Machine %s could act on VM %s",
							from, a.api, a.name, b.api, b.name, a.vm)
					}
				}
			}
		}
	}
	return nil
}

// orphanOf returns an error if a Machine that is gone has left a VM that no other Machine has.
func (w *Watcher) orphanOf(m *machine) error {
	if slices.ContainsFunc(w.history.twins(m.name), func(twin *machine) bool { return !twin.gone }) {
		return nil
	}
	for uuid, name := range w.history.vms {
		if uuid == m.vm || name == m.name {
			return fmt.Errorf("VM %s (%s) has outlived its Machine", name, uuid)
		}
	}
	return nil
}

// passedOver returns an error if core removed a machine in a scale-down, and not one that was marked before it.
func (w *Watcher) passedOver(name string) func() error {
	var removed *machine
	loweredAt := never
	for _, twin := range w.history.twins(name) {
		if twin.markedAt != never || twin.unhealthy {
			return func() error { return nil }
		}
		if at := w.history.scales[setKey{twin.api, twin.set}].loweredAt; at != 0 {
			removed, loweredAt = twin, min(loweredAt, at)
		}
	}
	return func() error {
		if removed == nil || removed.unhealthy {
			return nil
		}
		for _, m := range w.history.machines {
			if m.set == removed.set && m.markedAt < loweredAt && !m.deleting &&
				!slices.ContainsFunc(w.history.twins(m.name), func(twin *machine) bool { return twin.condemned }) {
				return fmt.Errorf("scaling down removed %s, and kept %s, which was marked for deletion", name, m.name)
			}
		}
		return nil
	}
}
