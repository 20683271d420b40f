package explorer

import (
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// This file has what admins do every day.

func (s *schedule) patchSet(patch client.Patch) error {
	set := id{mapiSet, s.name}.stub()
	return s.insist(set, func() error { return s.admin.Patch(s.ctx, set, patch) })
}

// turn asks for the other API, by the field or by the annotation. A pool's way there is to be attached.
func (s *schedule) turn() error {
	if s.pool {
		return s.detachOrAttach()
	}
	s.target, s.turned = map[bridgev1.Authority]bridgev1.Authority{toMAPI: toCAPI, toCAPI: toMAPI}[s.target], true
	s.note("ask for %s", s.target)
	if set := find[*mapiv1beta1.MachineSet](s.record.view(), s.name); set != nil && set.Spec.AuthoritativeAPI != "" && !s.wasPool && !s.byAnnotation {
		return s.patchSet(mergePatch(`{"spec":{"authoritativeAPI":%q}}`, s.target))
	}
	return s.patchSet(mergePatch(`{"metadata":{"annotations":{%q:%q}}}`, names.AuthoritativeAPIAnnotation, s.target))
}

func (s *schedule) scaleSet() error { return s.scaleTo(mapiSet, s.random.Int32N(mostReplicas+1)) }

func (s *schedule) scaleDeployment() error {
	return s.scaleTo(deployment, s.random.Int32N(mostReplicas+1))
}

// scaleAndPutBack changes its mind while the first value is on its way to the other side.
func (s *schedule) scaleAndPutBack() error {
	side, was := oneOf(s, mapiSet, deployment, deployment), s.counts[len(s.counts)-1]
	if err := s.scaleTo(side, max(was+oneOf[int32](s, -1, 1), 0)); err != nil {
		return err
	}
	if err := s.letRun(s.random.IntN(3)); err != nil {
		return err
	}
	return s.scaleTo(side, was)
}

// scaleTo sends what oc scale does.
func (s *schedule) scaleTo(side kind, replicas int32) error {
	if s.pool {
		side = deployment
	}
	// Only a Handover lets the policy tell a mirror from a MachineDeployment that is in control.
	mayLackHandover := s.tampered && (s.turned || s.target == toMAPI)
	if err := s.restIf(side == deployment && mayLackHandover || s.unguarded && replicas < slices.Max(s.counts)); err != nil {
		return err
	}
	s.note("scale the %s to %d", side, replicas)
	o, scale := id{side, s.name}.stub(), &autoscalingv1.Scale{}
	accepted, err := s.attempt(o, func() error {
		err := s.admin.SubResource("scale").Patch(s.ctx, o, mergePatch(`{"spec":{"replicas":%d}}`, replicas), client.WithSubResourceBody(scale))
		o.SetResourceVersion(scale.ResourceVersion)
		return err
	})
	if accepted {
		s.scale(side, replicas)
	}
	return err
}

// mark asks for a machine to go first. Core cannot know of that before the operator
// has passed it on, so only a scale-down after the next rest is held to it.
func (s *schedule) mark() error {
	side, key := mapiMachine, names.MAPIDeleteAnnotation
	if s.pool {
		side, key = capiMachine, clusterv1.DeleteMachineAnnotation
	}
	if err := s.restIf(s.pool && s.turned); err != nil {
		return err
	}
	m := oneOf(s, s.record.view().originals(side)...)
	if m == nil {
		return nil
	}
	s.note("mark %s for deletion", idOf(m))
	m = clone(m)
	accepted, err := s.attempt(m, func() error {
		return s.admin.Patch(s.ctx, m, mergePatch(`{"metadata":{"annotations":{%q:"true"}}}`, key))
	})
	if !accepted {
		return err
	}
	// The operator does pass a mark on before it passes on a count, so scaling the MachineSet at once must honour it.
	atOnce := s.oneIn(2) && !s.shrinking() && len(s.scaled) == 0 && !s.unguarded
	s.marked[m.GetName()] = s.marked[m.GetName()] || atOnce
	if !atOnce {
		return nil
	}
	if err := s.scaleTo(mapiSet, max(s.counts[0]-1, 0)); err != nil {
		return err
	}
	return s.rest()
}

func (s *schedule) deleteMachine() error {
	if err := s.restIf(s.unguarded); err != nil {
		return err
	}
	side := oneOf(s, mapiMachine, capiMachine)
	if s.pool {
		side = capiMachine
	}
	m := oneOf(s, s.record.view().originals(side)...)
	if m == nil {
		return nil
	}
	s.note("delete %s", idOf(m))
	accepted, err := s.attemptDelete(m, client.Preconditions{})
	if accepted {
		s.remove(m.GetName(), true)
	}
	return err
}

func (s *schedule) editTemplate() error {
	// A pool's new template is a copy of the one that it has.
	if err := s.restIf(s.pool && (s.turned || s.tampered)); err != nil {
		return err
	}
	gibibytes := oneOf[int64](s, 16, 20, 24)
	s.note("set the memory to %dGi", gibibytes)
	s.memory = append(s.memory, gibibytes<<10)
	memory := resource.NewQuantity(gibibytes<<30, resource.BinarySI)
	if s.pool {
		return s.resizePool(memory)
	}
	return s.patchSet(mergePatch(`{"spec":{"template":{"spec":{"providerSpec":{"value":{"memorySize":%q}}}}}}`, memory))
}
