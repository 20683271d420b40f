package explorer

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// This file has what is done only to a pool, or to make one. Every other step applies to sets and pools alike.

func (s *schedule) patchDeployment(format string, args ...any) error {
	d := id{deployment, s.name}.stub()
	return s.insist(d, func() error { return s.admin.Patch(s.ctx, d, mergePatch(format, args...)) })
}

// detachOrAttach takes the MachineSet from in front of a migrated set, or puts one in front of a pool.
func (s *schedule) detachOrAttach() error {
	if s.target != toCAPI {
		return nil
	}
	if err := s.restIf(s.turned || s.tampered); err != nil {
		return err
	}
	// Once a MachineDeployment has the annotation, that has the last word.
	byDeployment := s.wasPool || s.oneIn(2)
	s.pool, s.wasPool, s.turned = !s.pool, true, true
	s.note("ask for a MachineSet in front: %t", !s.pool)
	if !byDeployment {
		return s.patchSet(mergePatch(`{"metadata":{"annotations":{%q:"true"}}}`, names.DetachAnnotation))
	}
	if err := s.patchDeployment(`{"metadata":{"annotations":{%q:"%t"}}}`, names.MachineSetAnnotation, !s.pool); err != nil || s.pool {
		return err
	}
	// The next step may need the MachineSet. Until then the faults stay in force.
	if err := s.letRun(untilQuiet); err != nil {
		return err
	}
	return s.rest()
}

// resizePool gives a pool a new template, as oc capi generate does.
func (s *schedule) resizePool(memory *resource.Quantity) error {
	v := s.record.view()
	d := find[*clusterv1.MachineDeployment](v, s.name)
	if d == nil {
		return errors.New("the pool has no MachineDeployment")
	}
	old := find[*infrav1.NutanixMachineTemplate](v, d.Spec.Template.Spec.InfrastructureRef.Name)
	if old == nil {
		return errors.New("the pool has no template")
	}
	next := id{template, fmt.Sprintf("%s-%d", s.name, len(s.transcript))}.stub().(*infrav1.NutanixMachineTemplate)
	next.Spec = *old.Spec.DeepCopy()
	next.Spec.Template.Spec.MemorySize = *memory
	if err := s.insist(next, func() error { return s.admin.Create(s.ctx, next) }); err != nil {
		return err
	}
	return s.patchDeployment(`{"spec":{"template":{"spec":{"infrastructureRef":{"name":%q}}}}}`, next.Name)
}

func (s *schedule) poolSettled(v view) error {
	switch h := find[*bridgev1.Handover](v, s.name); {
	case h == nil || !h.Spec.Standalone || h.Spec.Phase != bridgev1.PhaseClusterAPI || h.Status.ObservedGeneration != h.Generation:
		return errors.New("the Handover is not a pool's at rest")
	case s.copied == nil && !meta.IsStatusConditionTrue(h.Status.Conditions, bridgev1.SynchronizedCondition):
		return errors.New("the pool is not Synchronized")
	}
	return none(v.originals(mapiSet, mapiMachine))
}
