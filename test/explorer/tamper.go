package explorer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// This file has an admin's mistakes. Each goes through admission, where a refusal is as good as a repair.
//
// There is one mistake between two rests: with several, such as taking off the label that a guard
// goes by and then deleting the object, an admin can always get a VM deleted or left behind.
// A Machine that the Machine API controls is left alone, since the Machine API itself replaces one
// that is relabelled, scales down for one that is copied, and leaks the VM of one that is forced out.

// victim chooses an object of ours to tamper with, or nil. A pool's template is the admin's own.
func (s *schedule) victim(needsRest bool, fits func(client.Object) bool, kinds ...kind) (client.Object, error) {
	if err := s.restIf(needsRest || s.tampered); err != nil {
		return nil, err
	}
	o := oneOf(s, slices.DeleteFunc(s.record.view().originals(kinds...), func(o client.Object) bool {
		return deleting(o) || !fits(o) || s.pool && (kindOf(o) == template || kindOf(o) == mapiMachine) || kindOf(o) == mapiMachine && !slices.Contains(o.GetFinalizers(), names.Finalizer)
	})...)
	s.tampered = o != nil
	return o, nil
}

func anyObject(client.Object) bool { return true }

// deleteObject leaves out the deletions that ask for machines to go: of a Machine, or of whichever set is in control.
func (s *schedule) deleteObject() error {
	o, err := s.victim(false, func(o client.Object) bool {
		h := find[*bridgev1.Handover](s.record.view(), s.name)
		return kindOf(o) != deployment || paused(o) && h != nil && h.Spec.Phase == bridgev1.PhaseMachineAPI
	}, nutanixMachine, capiSet, deployment, template, preflight, handover)
	if o == nil {
		return err
	}
	s.note("delete %s", idOf(o))
	_, err = s.attemptDelete(o, client.Preconditions{ResourceVersion: new(o.GetResourceVersion())})
	return err
}

func (s *schedule) relabel() error {
	o, err := s.victim(false, func(o client.Object) bool { return len(o.GetLabels()) > 0 }, nutanixMachine, capiMachine, capiSet, deployment, template, mapiMachine)
	if o == nil {
		return err
	}
	key, value := oneOf(s, slices.Sorted(maps.Keys(o.GetLabels()))...), oneOf(s, "", "other")
	s.note("change the label %s of %s to %q", key, idOf(o), value)
	_, err = s.attemptEdit(o, func(o client.Object) {
		if o.GetLabels()[key] = value; value == "" {
			delete(o.GetLabels(), key)
		}
	})
	return err
}

// stripFinalizers waits for deletions to end first. To strip a NutanixMachine that is going is to ask for its VM to stay.
func (s *schedule) stripFinalizers() error {
	o, err := s.victim(s.shrinking() || len(s.scaled) > 0, func(o client.Object) bool { return len(o.GetFinalizers()) > 0 },
		nutanixMachine, capiMachine, capiSet, deployment, template, mapiMachine, handover)
	if o == nil {
		return err
	}
	s.note("strip the finalizers of %s", idOf(o))
	s.unguarded, err = s.attemptEdit(o, func(o client.Object) { o.SetFinalizers(nil) })
	return err
}

// forceDelete deletes a Machine and strips its finalizers before any controller sees it, as for a drain that is stuck.
// The machine may then go or stay, but not halfway.
func (s *schedule) forceDelete() error {
	m, err := s.victim(s.turned || s.shrinking() || len(s.scaled) > 0, anyObject, capiMachine, mapiMachine)
	if m == nil {
		return err
	}
	s.note("delete %s, and strip its finalizers", idOf(m))
	return s.frozen(func() error {
		if accepted, err := s.attemptDelete(m, client.Preconditions{}); !accepted {
			return err
		}
		s.remove(m.GetName(), false)
		// A twin that is made again has no mark.
		delete(s.marked, m.GetName())
		s.unguarded, s.surplus = true, 1
		_, err := s.outcome(s.request(func() error { return s.admin.Patch(s.ctx, clone(m), mergePatch(`{"metadata":{"finalizers":null}}`)) }))
		s.catchUp(func(v view) bool { return err != nil || v.objects[idOf(m)] == nil })
		return err
	})
}

// copyObject creates an object's YAML again under a new name. The copy stays until the next rest.
func (s *schedule) copyObject() error {
	k := oneOf(s, deployment, deployment, mapiMachine, mapiMachine, capiMachine, nutanixMachine, capiSet, template, handover)
	ownMachine := k == mapiMachine && s.oneIn(2)
	// An exact copy of a machine has a place in the set, so it would rightly stand in for one that a scale-up asked for.
	joinsSet := !ownMachine && slices.Contains([]kind{mapiMachine, capiMachine, nutanixMachine}, k)
	o, err := s.victim(joinsSet, anyObject, k)
	if o == nil {
		return err
	}
	c := clone(o)
	c.SetName(s.name + CopySuffix)
	c.SetUID("")
	c.SetResourceVersion("")
	switch c := c.(type) {
	case *clusterv1.MachineDeployment:
		s.note("copy %s, with a selector of its own", idOf(o))
		s.makeOwnDeployment(c)
	case *mapiv1beta1.Machine:
		if s.note("copy %s (as a Machine of its own: %t)", idOf(o), ownMachine); ownMachine {
			makeOwnMachine(c)
		}
	default:
		s.note("copy %s", idOf(o))
	}
	if accepted, err := s.attempt(c, func() error { return s.admin.Create(s.ctx, c) }); !accepted {
		return err
	}
	if s.copied = c; !joinsSet {
		return nil
	}
	if err := s.letRun(untilQuiet); err != nil {
		return err
	}
	if err := s.removeCopy(); err != nil {
		return err
	}
	return s.rest()
}

// makeOwnDeployment makes the edits that the API server demands, and leaves the bridge's labels.
func (s *schedule) makeOwnDeployment(d *clusterv1.MachineDeployment) {
	for _, labels := range []map[string]string{d.Labels, d.Spec.Selector.MatchLabels, d.Spec.Template.Labels} {
		for key, value := range labels {
			if value == s.name && key != names.HandoverLabel {
				labels[key] = d.Name
			}
		}
	}
	delete(d.Annotations, clusterv1.PausedAnnotation)
	d.Finalizers, d.OwnerReferences, d.Spec.Replicas = nil, nil, new(int32(0))
}

// makeOwnMachine makes the edits that a Machine with no set needs, and leaves the annotations.
func makeOwnMachine(m *mapiv1beta1.Machine) {
	delete(m.Labels, names.MAPIMachineSetLabel)
	m.Finalizers, m.OwnerReferences, m.Spec.ProviderID, m.Spec.AuthoritativeAPI = nil, nil, nil, ""
}

// removeCopy deletes the copy as its maker would, and then erases what that leaves.
func (s *schedule) removeCopy() error {
	c := s.copied
	// A Machine of its own must work like any other, and so be drained.
	ownMachine := kindOf(c) == mapiMachine && metav1.GetControllerOfNoCopy(c) == nil
	if ownMachine {
		if err := s.await("the copy runs", func(v view) error {
			if m := find[*mapiv1beta1.Machine](v, c.GetName()); m == nil || m.Status.NodeRef == nil {
				return errors.New("it has no Node")
			}
			return nil
		}); err != nil {
			return err
		}
	}
	s.note("delete %s", idOf(c))
	// The deletion of a Machine of its own may be refused only until it would be drained.
	if err := s.await("the copy can be deleted", func(view) error {
		accepted, err := s.attemptDelete(c, client.Preconditions{})
		if err == nil && ownMachine && !accepted {
			return errors.New("that is refused")
		}
		return err
	}); err != nil {
		return err
	}
	if err := s.await("the copy's VM is gone", func(v view) error {
		if hasKey(v.vms(), c.GetName()) || v.objects[id{node, c.GetName()}] != nil {
			return errors.New("invariant 3: it or its Node is still there")
		}
		return nil
	}); err != nil {
		return err
	}
	if ownMachine && !s.record.view().cordoned[c.GetName()] {
		return fmt.Errorf("invariant 5: VM %s was deleted, and its Node was never drained", c.GetName())
	}
	if err := s.letRun(untilQuiet); err != nil {
		return err
	}
	s.copied = nil
	return s.erase(func(o client.Object) bool { return isCopy(o.GetName()) })
}
