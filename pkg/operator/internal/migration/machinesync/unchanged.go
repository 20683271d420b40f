package machinesync

import (
	"encoding/json"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// sharedInputs is all that sync reads of a set, for a machine that has every object and is staying.
// It leaves out the replicas, which reach a machine only by making it a victim.
func sharedInputs(s *snapshot.Snapshot) (string, error) {
	inputs := []any{s.Handover.UID, s.Handover.Generation, protocol.Applies(s)}
	if s.MAPISet != nil {
		inputs = append(inputs, s.MAPISet.UID, s.MAPISet.Spec.Selector)
	}
	if s.Deployment != nil {
		inputs = append(inputs, s.Deployment.UID, s.Deployment.Spec.Template)
	}
	if set := s.CAPISet(); set != nil {
		inputs = append(inputs, set.UID, set.Spec.Selector, set.Spec.Template)
	}
	text, err := json.Marshal(inputs)
	return string(text), err
}

// syncIfChanged spares a large set the work on each machine whenever one of them changes.
//
// A machine is recorded as it was before its sync. If the sync wrote, or lost a race, one of its objects
// has a newer version than that, whose event brings a pass that works on it again. A live pass skips nothing.
func (p plan) syncIfChanged(s *scope.Scope, m *inventory.Machine, sync func() error) error {
	whole := m.CAPI != nil && m.Infra != nil && (m.Twin != nil || s.Standalone)
	staying := p.deletions[m].Target == 0 && !p.victims[m]
	if !whole || !staying || s.Phase() != bridgev1.PhaseClusterAPI {
		return sync()
	}
	v := scope.Versions{Name: m.Name, CAPI: m.CAPI.ResourceVersion, Infra: m.Infra.ResourceVersion, Named: decide.Named(s.Snapshot, m)}
	if m.Twin != nil {
		v.Twin = m.Twin.ResourceVersion
	}
	if m.Node != nil {
		v.Node = m.Node.ResourceVersion
	}
	if s.Live || !s.InStep.Had(v) {
		if err := sync(); err != nil {
			return err
		}
	}
	s.InStep.Record(v)
	return nil
}
