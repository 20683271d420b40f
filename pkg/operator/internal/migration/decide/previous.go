package decide

import (
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"

	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// PreviousProviderSpec returns what an undo goes back to, once a set's present template is in force.
// edited means that it is not yet. A template that made no working machine does not displace one that did.
func PreviousProviderSpec(s *snapshot.Snapshot, edited bool) string {
	previous := s.Handover.Spec.PreviousProviderSpec
	if !edited && previous != "" {
		return previous
	}
	present := vmspec.Settings{Machine: s.Desired.Deployment.Spec.Template.Spec, VM: s.Desired.Template.Spec.Template.Spec}
	working := slices.DeleteFunc(s.Living(), func(m *inventory.Machine) bool { return m.Node == nil || m.Twin == nil })
	if before, settings := templateBefore(s, edited); before != nil && vmspec.Outdated(settings, present) {
		madeFromIt := func(m *inventory.Machine) bool {
			is, err := convert.Machine(m.Twin, s.Options())
			return err == nil && !vmspec.Outdated(vmspec.Settings{Machine: is.Machine.Spec, VM: is.NutanixMachine.Spec}, settings)
		}
		if previous == "" && len(working) == 0 || len(s.Living()) == 0 || slices.ContainsFunc(working, madeFromIt) {
			return string(before.Value.Raw)
		}
	}
	// The edit may be older than any record of it.
	working = slices.DeleteFunc(working, func(m *inventory.Machine) bool {
		return m.Twin.Spec.ProviderSpec.Value == nil || !rollout.Outdated(m, present)
	})
	if previous != "" || len(working) == 0 {
		return previous
	}
	return string(slices.MinFunc(working, inventory.LeastToLose).Twin.Spec.ProviderSpec.Value.Raw)
}

// templateBefore returns the providerSpec that an edit replaces, or nil if there is none that still converts.
func templateBefore(s *snapshot.Snapshot, edited bool) (_ *mapiv1beta1.ProviderSpec, none vmspec.Settings) {
	if !edited {
		return nil, none
	}
	template, err := s.TemplateInForce()
	if err != nil {
		return nil, none
	}
	set := s.MAPISet.DeepCopy()
	set.Spec.Template.Spec.ProviderSpec = template.Spec.ProviderSpec
	converted, err := convert.MachineSet(set, s.Options())
	if err != nil {
		return nil, none
	}
	return &template.Spec.ProviderSpec, vmspec.Settings{Machine: converted.Deployment.Spec.Template.Spec, VM: converted.Template.Spec.Template.Spec}
}
