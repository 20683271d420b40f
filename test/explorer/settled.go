package explorer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

// settled returns why the set is not yet what the admin asked for, or nil.
func (s *schedule) settled(v view) error {
	d := find[*clusterv1.MachineDeployment](v, s.name)
	switch {
	case d == nil || deleting(d):
		return errors.New("there is no MachineDeployment")
	case !slices.Contains(s.counts, *d.Spec.Replicas):
		return fmt.Errorf("invariant 4: the MachineDeployment has %d replicas, and was asked for %v", *d.Spec.Replicas, s.counts)
	case paused(d) != (s.target == toMAPI):
		return fmt.Errorf("the MachineDeployment's pause does not fit %s", s.target)
	case find[*infrav1.NutanixMachineTemplate](v, d.Spec.Template.Spec.InfrastructureRef.Name) == nil:
		return errors.New("the MachineDeployment's template is missing")
	}
	if err := s.rolloutSettled(v); err != nil {
		return err
	}
	vms := v.vms()
	maps.DeleteFunc(vms, func(name string, _ VM) bool { return isCopy(name) })
	for name := range vms {
		if s.deleted[name] {
			return fmt.Errorf("invariant 4: Machine %s was deleted, and its VM runs on", name)
		}
	}
	if len(vms) != int(*d.Spec.Replicas) {
		return fmt.Errorf("invariant 3: there are %d VMs for %d replicas", len(vms), *d.Spec.Replicas)
	}
	if err := oneEach(v, node, vms); err != nil {
		return err
	}
	for name := range vms {
		n := find[*corev1.Node](v, name)
		if !guest.IsReady(n) || slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
			return fmt.Errorf("%s is not Ready", idOf(n))
		}
	}
	if err := s.machineAPISettled(v, d, vms); err != nil {
		return err
	}
	if s.target == toMAPI {
		return none(v.originals(capiSet, capiMachine, nutanixMachine))
	}
	return clusterAPISettled(v, d, vms)
}

func (s *schedule) machineAPISettled(v view, d *clusterv1.MachineDeployment, vms map[string]VM) error {
	if s.pool {
		return s.poolSettled(v)
	}
	set, h := find[*mapiv1beta1.MachineSet](v, s.name), find[*bridgev1.Handover](v, s.name)
	switch {
	case set == nil || h == nil || h.Spec.Standalone:
		return errors.New("the MachineSet or its Handover is missing")
	case *set.Spec.Replicas != *d.Spec.Replicas:
		return fmt.Errorf("invariant 4: the MachineSet has %d replicas, and the MachineDeployment %d", *set.Spec.Replicas, *d.Spec.Replicas)
	case h.Spec.Target != s.target || h.Spec.Phase.Authority() != s.target:
		return fmt.Errorf("the set is in phase %s, and was asked for %s", h.Spec.Phase, s.target)
	case h.Status.ObservedGeneration != h.Generation || h.Status.SubjectGeneration != set.Generation:
		return errors.New("the Handover's status is out of date")
	case s.target == toMAPI && set.Status.ObservedGeneration != set.Generation:
		return errors.New("the Machine API has not finished with the MachineSet")
	// A copy may rightly be complained of.
	case s.copied == nil && !meta.IsStatusConditionTrue(h.Status.Conditions, bridgev1.SynchronizedCondition):
		return errors.New("the set is not Synchronized")
	}
	if err := oneEach(v, mapiMachine, vms); err != nil {
		return err
	}
	finalizer := map[bridgev1.Authority]string{toCAPI: names.Finalizer, toMAPI: mapiv1beta1.MachineFinalizer}[s.target]
	for name, vm := range vms {
		switch m := find[*mapiv1beta1.Machine](v, name); {
		case ptr.Deref(m.Spec.ProviderID, "") != infrav1.ProviderIDPrefix+vm.UUID:
			return fmt.Errorf("invariant 3: %s does not name its VM", idOf(m))
		case !slices.Equal(m.Finalizers, []string{finalizer}):
			return fmt.Errorf("invariant 2: %s has the finalizers %v on %s", idOf(m), m.Finalizers, s.target)
		case !metav1.IsControlledBy(m, set) || !labels.SelectorFromSet(set.Spec.Selector.MatchLabels).Matches(labels.Set(m.Labels)):
			return fmt.Errorf("%s is not in its set", idOf(m))
		case m.Status.NodeRef == nil || ptr.Deref(m.Status.Phase, "") != mapiv1beta1.PhaseRunning:
			return fmt.Errorf("%s is not Running", idOf(m))
		case s.target == toMAPI && metav1.HasAnnotation(m.ObjectMeta, names.MAPIExcludeDrainAnnotation):
			return fmt.Errorf("invariant 5: %s would not be drained", idOf(m))
		}
	}
	return nil
}

func clusterAPISettled(v view, d *clusterv1.MachineDeployment, vms map[string]VM) error {
	sets := v.originals(capiSet)
	if len(sets) != 1 {
		return fmt.Errorf("there are %d CAPI MachineSets", len(sets))
	}
	set := sets[0].(*clusterv1.MachineSet)
	if paused(set) || deleting(set) || !metav1.IsControlledBy(set, d) || *set.Spec.Replicas != *d.Spec.Replicas ||
		set.Spec.Template.Spec.InfrastructureRef != d.Spec.Template.Spec.InfrastructureRef {
		return fmt.Errorf("%s does not follow its MachineDeployment", idOf(set))
	}
	// Until then, core may still act on a count that has been taken back.
	if d.Status.ObservedGeneration != d.Generation || set.Status.ObservedGeneration != set.Generation {
		return errors.New("core has not finished with the MachineDeployment and its set")
	}
	if err := errors.Join(oneEach(v, capiMachine, vms), oneEach(v, nutanixMachine, vms)); err != nil {
		return err
	}
	for name, vm := range vms {
		m, infra := find[*clusterv1.Machine](v, name), find[*infrav1.NutanixMachine](v, name)
		switch providerID := infrav1.ProviderIDPrefix + vm.UUID; {
		case m.Spec.ProviderID != providerID || infra.Spec.ProviderID != providerID:
			return fmt.Errorf("invariant 3: %s or its NutanixMachine does not name its VM", idOf(m))
		case !slices.Contains(m.Finalizers, clusterv1.MachineFinalizer) || !slices.Contains(infra.Finalizers, infrav1.NutanixMachineFinalizer):
			return fmt.Errorf("%s or its NutanixMachine lacks its finalizer", idOf(m))
		case !metav1.IsControlledBy(m, set) || !metav1.IsControlledBy(infra, m):
			return fmt.Errorf("%s or its NutanixMachine lacks its owner", idOf(m))
		case paused(m) || paused(infra) || !m.Status.NodeRef.IsDefined():
			return fmt.Errorf("%s is not running", idOf(m))
		}
	}
	return nil
}

// oneEach returns an error unless the objects of a kind are one living one for each VM.
func oneEach(v view, k kind, vms map[string]VM) error {
	var found []string
	for _, o := range v.originals(k) {
		if deleting(o) {
			return fmt.Errorf("%s is being deleted", idOf(o))
		}
		found = append(found, o.GetName())
	}
	if want := slices.Sorted(maps.Keys(vms)); !slices.Equal(found, want) {
		return fmt.Errorf("invariant 3: the VMs are %v, and the %ss are %v", want, k, found)
	}
	return nil
}

func none(objects []client.Object) error {
	if len(objects) > 0 {
		return fmt.Errorf("%s is still there", idOf(objects[0]))
	}
	return nil
}

// vanished returns what is left of a set that was deleted, or nil.
func (s *schedule) vanished(v view) error {
	if vms := v.vms(); len(vms) > 0 {
		return fmt.Errorf("the VMs %v are still there", slices.Sorted(maps.Keys(vms)))
	}
	// A pool's template is the admin's own.
	kinds := slices.DeleteFunc(append(slices.Clone(namespaced), node), func(k kind) bool { return k == template && s.wasPool })
	return none(v.of(kinds...))
}

// review checks how a set came to rest. By then the record has all that led there.
func (s *schedule) review(v view) error {
	return errors.Join(s.audit(v.vmChanges[s.audited:]), oneAuthority(v.authority), s.reviewNodes(v), s.reviewMarks(v), s.reviewBudgets(v), reviewSecrets(v))
}

func (s *schedule) reviewNodes(v view) error {
	vms := v.vms()
	for _, o := range s.nodes {
		was, name := o.(*corev1.Node), o.GetName()
		_, stays := vms[name]
		switch {
		case !stays && !v.cordoned[name]:
			return fmt.Errorf("invariant 5: VM %s was deleted, and its Node was never drained", name)
		case !stays:
		// A deletion that was forced has rightly begun its drain, even if the machine then stays.
		case v.cordoned[name] && !was.Spec.Unschedulable && !hasKey(s.deleted, name):
			return fmt.Errorf("invariant 1: Node %s, which stays, was cordoned", name)
		case footprint(find[*corev1.Node](v, name)) != footprint(was):
			return fmt.Errorf("invariant 1: Node %s had %s, and has %s", name, footprint(was), footprint(find[*corev1.Node](v, name)))
		}
	}
	return nil
}

func (s *schedule) reviewMarks(v view) error {
	if s.roll != nil {
		return nil // A rollout takes old machines, marked or not.
	}
	vms := v.vms()
	for name := range s.before {
		if hasKey(vms, name) || hasKey(s.deleted, name) || hasKey(s.marked, name) || s.ended {
			continue
		}
		for marked, inTime := range s.marked {
			if inTime && hasKey(vms, marked) {
				return fmt.Errorf("invariant 5: scaling down took %s, and kept %s, which was marked for deletion", name, marked)
			}
		}
	}
	return nil
}

func reviewSecrets(v view) error {
	for i, o := range v.objects {
		text, err := json.Marshal(o)
		if err := errors.Join(err, FindSecrets(i.String(), string(text))); err != nil {
			return err
		}
	}
	return nil
}

// FindSecrets returns an error if a text, such as a log, has the simulator's password or the sandbox's user data.
func FindSecrets(where, text string) error {
	if strings.Contains(text, prismsim.Password) || strings.Contains(text, sandbox.UserDataCanary) {
		return fmt.Errorf("invariant 6: Prism's password or the user data is in %s", where)
	}
	return nil
}

func hasKey[V any](m map[string]V, key string) bool {
	_, has := m[key]
	return has
}
