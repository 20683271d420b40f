// Package rollouts replaces a set's outdated machines. Core cannot, because the set keeps one Cluster API
// MachineSet for life. Each step follows from the machines as they are, so a crash loses nothing.
package rollouts

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/holds"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/preflight"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// Advance takes the next step of a set's rollout, clears up after one, or begins one for its policy. It follows the template's sync and checks.
func Advance(ctx context.Context, s *scope.Scope) error {
	if !decide.Rolling(s.Snapshot) && !decide.Surging(s.Snapshot) && s.RolloutPolicy == nil {
		return nil
	}
	if s.Template != nil && s.Template.Name != s.Deployment.Spec.Template.Spec.InfrastructureRef.Name {
		return outcome.ErrReload // This pass has changed the template.
	}
	if !decide.Rolling(s.Snapshot) {
		if decide.Surging(s.Snapshot) {
			return setSurge(ctx, s, 0)
		}
		return beginForPolicy(ctx, s)
	}
	standing, step, err := nextStep(ctx, s)
	if err != nil {
		return err
	}
	if err := writeStatus(ctx, s, decide.RolloutStatus(s.Snapshot, standing, step.State), step.State); err != nil {
		return err
	}
	if err := setSurge(ctx, s, step.Surge); err != nil {
		return err
	}
	for _, m := range step.Delete {
		if err := s.Delete(ctx, m.CAPI, cause.Rollout); err != nil {
			return err
		}
	}
	return nil
}

// nextStep decides from the cache, and then again on whatever that step depends on.
func nextStep(ctx context.Context, s *scope.Scope) (decide.Standing, decide.RolloutStep, error) {
	standing := decide.StandingOf(s.Snapshot)
	step := decide.NextRolloutStep(s.Snapshot, standing, gate(s))
	surge := decide.Surge(s.Snapshot)
	acts := step.Surge != surge || len(step.Delete) > 0
	// A Node that OpenShift is rebooting misses the deadline for no fault of the rollout's.
	if acts || decide.MissedDeadline(step.Reason) {
		held, err := holds.Find(ctx, s.API, nodesOf(s))
		if err != nil || held.Phase != "" {
			return standing, decide.RolloutStep{State: held, Surge: surge}, err
		}
	}
	if !acts && !step.Phase.Final() {
		return standing, step, nil
	}
	if err := s.NeedLive(); err != nil || step.Surge >= surge && len(step.Delete) == 0 {
		return standing, step, err
	}
	if err := refreshNodes(ctx, s); err != nil {
		return standing, step, err
	}
	standing = decide.StandingOf(s.Snapshot)
	return standing, decide.NextRolloutStep(s.Snapshot, standing, gate(s)), nil
}

// gate is what the earlier steps of this pass have found in a rollout's way, if anything.
func gate(s *scope.Scope) rollout.State {
	failed, pending := preflight.Findings(s.Checks, bridgev1.CheckFailed), preflight.Findings(s.Checks, bridgev1.CheckPending)
	switch {
	case len(failed) > 0:
		return rollout.State{Phase: bridgev1.RolloutStalled, Reason: bridgev1.ChecksFailedReason, Message: outcome.Summarize(failed)}
	case len(pending) > 0:
		return rollout.State{Phase: bridgev1.RolloutHeld, Reason: bridgev1.ChecksPendingReason, Message: outcome.Summarize(pending)}
	case len(s.Problems) > 0:
		// A hook that has not reached its Machine would not be honoured.
		return rollout.State{Phase: bridgev1.RolloutStalled, Reason: bridgev1.SyncFailedReason, Message: outcome.Summarize(s.Problems)}
	default:
		return rollout.State{}
	}
}

func nodesOf(s *scope.Scope) (nodes []*corev1.Node) {
	for _, m := range s.Machines {
		if m.Node != nil {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// refreshNodes replaces the cache's Nodes, which even a live pass starts with, so that no machine goes on a stale Ready.
func refreshNodes(ctx context.Context, s *scope.Scope) error {
	var list corev1.NodeList
	if err := s.API.List(ctx, &list); err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	byName := map[string]*corev1.Node{}
	for i := range list.Items {
		byName[list.Items[i].Name] = &list.Items[i]
	}
	for _, m := range s.Machines {
		if m.Node != nil {
			m.Node = byName[m.Node.Name]
		}
	}
	return nil
}
