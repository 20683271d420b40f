// Package authority moves the authority over a subject's machines from one API to the other.
//
// It moves one machine at a time, in one write: the patch that swaps the Machine API's
// finalizer on the twin for ours, or back. Everything before that write is paused and
// can be thrown away; everything after it can be repeated.
package authority

import (
	"context"
	"fmt"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/admission"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// fenceIsUp tries, as a dry run, what the fence must deny. The policy treats
// the operator's dry runs as the Machine API's requests.
func fenceIsUp(ctx context.Context, s *scope.Scope, probe *mapiv1beta1.Machine) (bool, error) {
	if err := s.NeedLive(); err != nil {
		return false, err
	}
	probe.Namespace = names.MachineNamespace
	err := s.Client.Create(ctx, probe, client.DryRunAll)
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		return false, nil
	case strings.Contains(err.Error(), admission.FenceMessage):
		return true, nil
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "admission webhook"):
		// Validating webhooks come after policies, so it got past the fence. A Status names who refused only in its text.
		return false, nil
	default:
		return false, fmt.Errorf("probing the fence: %w", err)
	}
}

func awaitFence(ctx context.Context, s *scope.Scope, probe *mapiv1beta1.Machine) error {
	up, err := fenceIsUp(ctx, s, probe)
	if err == nil && !up {
		return outcome.WaitBriefly(outcome.Fence, "the admission policy capibridge-fence does not stop the Machine API yet")
	}
	return err
}

// ProveFence goes on only when the fence is up, and the machines were read after that was known.
func ProveFence(ctx context.Context, s *scope.Scope) error {
	if s.Subject().Object() == nil {
		return nil // The Machine API has nothing to act for.
	}
	probe, err := s.Subject().FenceProbe()
	if err != nil {
		return err
	}
	if err := awaitFence(ctx, s, probe); err != nil {
		return err
	}
	now, err := s.Reader.Read(ctx, s.ID, true)
	if err != nil {
		return err
	}
	s.Inventory = now.Inventory
	return nil
}

// ProveNoFence goes on only when the Machine API can act again.
func ProveNoFence(ctx context.Context, s *scope.Scope) error {
	probe, err := s.Subject().FenceProbe()
	if err != nil {
		return err
	}
	up, err := fenceIsUp(ctx, s, probe)
	if up {
		return outcome.WaitBriefly(outcome.Fence, "the admission policy capibridge-fence still stops the Machine API")
	}
	return err
}

// StopMAPISet pauses the MachineSet, where that can be done. Its Machines go on until each is settled.
func StopMAPISet(ctx context.Context, s *scope.Scope) error {
	if err := protocol.SetAuthority(ctx, s, s.MAPISet, protocol.Migrating); err != nil {
		return err
	}
	if !protocol.Paused(s.Snapshot, s.MAPISet) {
		return outcome.WaitFor(outcome.Pause, "the Machine API has not paused MachineSet %s yet", s.ID.Name)
	}
	if _, err := s.LastGoodConversion(); err != nil && s.MAPISet != nil {
		return outcome.WaitFor(outcome.Machines, "%v", err)
	}
	return nil
}

// SettleMachineAPI waits for what the Machine API has under way, which no fence stops.
func SettleMachineAPI(_ context.Context, s *scope.Scope) error {
	return scope.WaitForEach(s.Machines, func(m *inventory.Machine) (obstacle string, _ error) {
		if m.OnMachineAPI() {
			_, obstacle = decide.Movable(s.Snapshot, m)
		}
		return obstacle, nil
	})
}

// ResumeUnasked unpauses a subject that was created asking for Cluster API, which
// the Machine API obeys at once, and whose request has been withdrawn.
func ResumeUnasked(ctx context.Context, s *scope.Scope) error {
	if s.Handover.Spec.Target != bridgev1.AuthorityMachineAPI {
		return nil
	}
	return protocol.SetSubject(protocol.MachineAPI)(ctx, s)
}

// ResetTemplateAuthority keeps the Machine API from making Machines that it then never provisions.
func ResetTemplateAuthority(ctx context.Context, s *scope.Scope) error {
	spec := &s.MAPISet.Spec.Template.Spec
	if spec.AuthoritativeAPI != protocol.ClusterAPI {
		return nil
	}
	return s.Patch(ctx, s.MAPISet, func() { spec.AuthoritativeAPI = protocol.MachineAPI })
}
