// Package handover decides how a set moves between the Machine API and Cluster
// API. It is pure: the bridge observes and acts.
package handover

import (
	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// Request is what an admin has written on a Machine API object.
type Request struct {
	// Field is spec.authoritativeAPI, which is empty where the cluster lacks it.
	Field bridgev1.Authority
	// Annotation is the value of the authoritative-api annotation.
	Annotation bridgev1.Authority
}

// Target returns the API that is asked for, and whether the field is asking.
//
// Silence asks for nothing, so that a tool which reapplies an old manifest
// starts no rollback. The field defaults to MachineAPI, so that value counts
// only as a change from ClusterAPI.
func Target(spec bridgev1.HandoverSpec, r Request) (target bridgev1.Authority, byField bool) {
	switch {
	case r.Field == bridgev1.AuthorityClusterAPI:
		return bridgev1.AuthorityClusterAPI, true
	case r.Annotation == bridgev1.AuthorityClusterAPI, r.Annotation == bridgev1.AuthorityMachineAPI:
		return r.Annotation, false
	case spec.RequestedByField && r.Field == bridgev1.AuthorityMachineAPI:
		return bridgev1.AuthorityMachineAPI, false
	case spec.Phase == bridgev1.PhaseMachineAPI:
		// A request that has not started is withdrawn with its annotation.
		return bridgev1.AuthorityMachineAPI, false
	default:
		return spec.Target, false
	}
}

// Redirect returns the phase to be in, given the target. Any phase can be
// turned round, because authority moves machine by machine and each phase copes
// with machines on both sides. Leaving PhaseMachineAPI is not a redirection:
// checks have to pass first.
func Redirect(phase bridgev1.Phase, target bridgev1.Authority) bridgev1.Phase {
	if target == bridgev1.AuthorityMachineAPI {
		switch phase {
		case bridgev1.PhaseFencing, bridgev1.PhaseAdopting, bridgev1.PhaseReleasing, bridgev1.PhaseClusterAPI:
			return bridgev1.PhasePausing
		}
		return phase
	}
	switch phase {
	case bridgev1.PhasePausing, bridgev1.PhaseReturning:
		return bridgev1.PhaseFencing
	}
	return phase
}

// After returns the phase that follows one whose work is done.
func After(phase bridgev1.Phase, target bridgev1.Authority) bridgev1.Phase {
	switch phase {
	case bridgev1.PhaseMachineAPI:
		if target == bridgev1.AuthorityClusterAPI {
			return bridgev1.PhaseFencing
		}
	case bridgev1.PhaseFencing:
		return bridgev1.PhaseAdopting
	case bridgev1.PhaseAdopting:
		return bridgev1.PhaseReleasing
	case bridgev1.PhaseReleasing:
		return bridgev1.PhaseClusterAPI
	case bridgev1.PhasePausing:
		return bridgev1.PhaseReturning
	case bridgev1.PhaseReturning:
		return bridgev1.PhaseUnfencing
	case bridgev1.PhaseUnfencing:
		return bridgev1.PhaseMachineAPI
	}
	return phase
}
