package explorer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// roll is a rollout that was asked for since the last rest.
type roll struct {
	surge, unavailable int32
	// named are the machines that it must replace whatever their memory.
	named []string
	// cut means that it was ended early, so old machines may stay.
	cut bool
	// servingFrom is how much of the record's serving counts came before it.
	servingFrom int
}

// rollOut starts a rollout, does something else in the middle of it, and sees it to its end.
func (s *schedule) rollOut() error {
	if s.target != toCAPI {
		return nil
	}
	if err := s.rest(); err != nil {
		return err
	}
	if err := oneOf(s, (*schedule).failSomeRequests, (*schedule).failSomeRequests, (*schedule).lag, func(*schedule) error { return nil })(s); err != nil {
		return err
	}
	if err := s.startRollout(); err != nil {
		return err
	}
	if err := s.letRun(oneOf(s, 1, 4, 8, 16, 32, 48)); err != nil {
		return err
	}
	meanwhile := oneOf(s,
		(*schedule).scaleSet, (*schedule).scaleDeployment, (*schedule).deleteMachine, (*schedule).restart, (*schedule).cutOff, (*schedule).relabel,
		(*schedule).pauseRollout, (*schedule).cancelRollout, (*schedule).editInMidRollout, (*schedule).turnInMidRollout, (*schedule).turnInMidRollout)
	if err := meanwhile(s); err != nil {
		return err
	}
	if err := s.letRun(untilQuiet); err != nil {
		return err
	}
	if err := s.rest(); err != nil {
		return err
	}
	return s.removeRollout()
}

func (s *schedule) startRollout() error {
	budget, v := oneOf(s, [2]int32{1, 0}, [2]int32{1, 0}, [2]int32{0, 1}, [2]int32{2, 0}, [2]int32{1, 1}), s.record.view()
	plan := &roll{surge: budget[0], unavailable: budget[1], servingFrom: len(v.serving)}
	if s.oneIn(3) {
		plan.named = slices.Sorted(maps.Keys(s.before))
	} else if err := s.editTemplate(); err != nil {
		return err
	}
	s.note("roll with a surge of %d, %d unavailable, and the machines %v", plan.surge, plan.unavailable, plan.named)
	s.roll = plan
	s.replaceAll()
	r := id{machineRollout, s.name}.stub().(*bridgev1.MachineRollout)
	r.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineDeployment", Name: s.name, UID: find[*clusterv1.MachineDeployment](v, s.name).UID,
	}}
	r.Spec.MaxSurge, r.Spec.MaxUnavailable, r.Spec.Machines = new(intstr.FromInt32(plan.surge)), new(intstr.FromInt32(plan.unavailable)), plan.named
	return s.insist(r, func() error { return s.admin.Create(s.ctx, r) })
}

// replaceAll enters one replacement of each machine, and of a surge that comes to nothing.
func (l *ledger) replaceAll() {
	l.mayMake += l.most + l.roll.surge
	l.mayTake += l.most + l.roll.surge
}

func (s *schedule) pauseRollout() error {
	s.note("pause the rollout, and resume it")
	for _, pause := range []bool{true, false} {
		r := id{machineRollout, s.name}.stub()
		if err := s.insist(r, func() error { return s.admin.Patch(s.ctx, r, mergePatch(`{"spec":{"paused":%t}}`, pause)) }); err != nil {
			return err
		}
		if err := s.letRun(untilQuiet); err != nil {
			return err
		}
	}
	return nil
}

func (s *schedule) cancelRollout() error {
	s.note("cancel the rollout")
	s.roll.cut = true
	return s.removeRollout()
}

func (s *schedule) removeRollout() error {
	r := find[*bridgev1.MachineRollout](s.record.view(), s.name)
	if r == nil {
		return nil
	}
	_, err := s.attemptDelete(r, client.Preconditions{})
	return err
}

// editInMidRollout may be an undo, or may come after the end.
func (s *schedule) editInMidRollout() error {
	s.roll.cut = true
	s.replaceAll()
	return s.editTemplate()
}

// turnInMidRollout is a rollback, which ends the rollout, or a pool's attach, which does not.
func (s *schedule) turnInMidRollout() error {
	s.roll.cut = !s.pool
	return s.turn()
}

// rolloutSettled returns why a rollout is not over, or has left a machine that it should have replaced.
func (s *schedule) rolloutSettled(v view) error {
	for _, set := range v.originals(capiSet) {
		if hasKey(set.GetAnnotations(), names.SurgeAnnotation) {
			return errors.New("the set still has a surge")
		}
	}
	if r := find[*bridgev1.MachineRollout](v, s.name); r != nil && !r.Status.Phase.Final() {
		return fmt.Errorf("the rollout is %s: %s", r.Status.Phase, r.Status.Message)
	}
	if s.roll == nil || s.roll.cut {
		return nil
	}
	for name, vm := range v.vms() {
		if slices.Contains(s.roll.named, name) || vm.MemoryMiB != s.memory[len(s.memory)-1] {
			return fmt.Errorf("invariant 4: the rollout is over, and has not replaced %s", name)
		}
	}
	return nil
}

// reviewBudgets checks every count of VMs, and of Nodes in service, since a rollout began. A machine that someone deleted is outside the budgets.
func (s *schedule) reviewBudgets(v view) error {
	if s.roll == nil {
		return nil
	}
	others, vms := int32(len(s.deleted)), int32(len(s.before))
	for _, c := range v.vmChanges[s.audited:] {
		if vms++; c.Deleted {
			vms -= 2
		}
		if most := s.most + s.roll.surge + others; vms > most {
			return fmt.Errorf("the surge: with VM %s the set had %d, and may have %d", c.Name, vms, most)
		}
	}
	for _, serving := range v.serving[s.roll.servingFrom:] {
		if least := s.least - s.roll.unavailable - others; serving < least {
			return fmt.Errorf("the unavailability budget: only %d Nodes were in service, and %d must be", serving, least)
		}
	}
	return nil
}
