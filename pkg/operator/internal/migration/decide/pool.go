package decide

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/nodesettings"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// courseOfPool never removes a MachineDeployment, or holds one back: a pool's is the admin's own, and cannot be made again.
func courseOfPool(s *snapshot.Snapshot) Course {
	switch {
	case s.Deployment == nil && len(s.Sets)+len(s.Machines)+len(s.Lost) == 0:
		return Retire
	case s.Deployment == nil, marks.Deleting(s.Deployment), Cascade(s) != "":
		return StandAside
	case !handover.KeepsOneSet(s.Deployment):
		return LeaveToCore
	default:
		return FollowPhase
	}
}

// LooksRestored says whether a pool that has no Handover, or a new one, has run before and may still lack objects.
func LooksRestored(s *snapshot.Snapshot) bool {
	return s.Deployment == nil || s.Deployment.Labels[names.HandoverLabel] != "" || marks.Has(s.Deployment, clusterv1.RevisionAnnotation) && Shortfall(s) > 0
}

// Faults names what an admin has written that keeps a set or a pool from doing as it says.
func Faults(s *snapshot.Snapshot) (faults []string) {
	d := s.Deployment
	if d == nil || marks.Deleting(d) || !s.Phase().Fenced() {
		return nil
	}
	if s.MAPISet != nil {
		if conflict := nodesettings.Conflict(s.MAPISet, d); conflict != "" {
			faults = append(faults, conflict)
		}
	}
	if !s.Standalone {
		return faults
	}
	if cluster := s.Infrastructure.Status.InfrastructureName; d.Spec.ClusterName != cluster {
		faults = append(faults, fmt.Sprintf("spec.clusterName is %s, and this cluster is %s, so the pool gets no machines: delete it, and create it again with that name", d.Spec.ClusterName, cluster))
	}
	if s.Template == nil {
		faults = append(faults, fmt.Sprintf("NutanixMachineTemplate %s does not exist, so the pool gets no new machines: create it in %s, or name another",
			d.Spec.Template.Spec.InfrastructureRef.Name, names.MachineNamespace))
	}
	if set := s.CAPISet(); set != nil && set.CreationTimestamp.Before(&d.Spec.Rollout.After) {
		faults = append(faults, "spec.rollout.after replaces nothing under the strategy OnDelete, and from that time keeps the pool from scaling: remove it")
	}
	if s.Applicant != nil {
		if _, err := FrontSet(s); err != nil {
			faults = append(faults, fmt.Sprintf("MachineSet %s does nothing, because it cannot stand in front of the pool of its name: %v", s.ID.Name, err))
		}
	}
	return faults
}

// AttachAsked says whether a pool is to get a MachineSet.
func AttachAsked(s *snapshot.Snapshot) bool {
	return s.Standalone && s.Deployment != nil && (s.Applicant != nil || s.Deployment.Annotations[names.MachineSetAnnotation] == "true")
}

// FrontSet returns the MachineSet that is to stand in front of a pool, which may exist already, or says why none can.
func FrontSet(s *snapshot.Snapshot) (*mapiv1beta1.MachineSet, error) {
	if refusal := NoMachineAPI(s); refusal != "" {
		return nil, errors.New(refusal)
	}
	if s.Template == nil {
		return nil, fmt.Errorf("NutanixMachineTemplate %s does not exist", s.Deployment.Spec.Template.Spec.InfrastructureRef.Name)
	}
	set, err := frontSet(s)
	if err != nil {
		return nil, err
	}
	if refusal := handover.SetRefusal(set); refusal != "" {
		return nil, errors.New(refusal)
	}
	if err := s.CheckDomain(s.Deployment.Spec.Template.Spec.FailureDomain); err != nil {
		return nil, err
	}
	for _, m := range s.Living() {
		if m.CAPI == nil || m.Infra == nil {
			continue
		}
		if _, err := convert.ToMachine(&convert.Pair{Machine: m.CAPI, NutanixMachine: m.Infra}, s.Options()); err != nil {
			return nil, fmt.Errorf("the Machine %s has no Machine API form, so replace it first: %w", m.Name, err)
		}
	}
	return set, nil
}

func frontSet(s *snapshot.Snapshot) (*mapiv1beta1.MachineSet, error) {
	if s.Applicant != nil {
		if s.Deployment.Annotations[names.MachineSetAnnotation] == "false" {
			return nil, fmt.Errorf("the MachineDeployment's annotation %s is false", names.MachineSetAnnotation)
		}
		_, err := convert.MachineSet(s.Applicant, s.Options())
		return s.Applicant, err
	}
	set, err := convert.PoolToMachineSet(&convert.Set{Deployment: s.Deployment, Template: s.Template}, s.Options())
	if err != nil {
		return nil, err
	}
	// Any other may be the mark by which some tool would prune it.
	notMachineAPIs := func(key, _ string) bool { return !strings.HasPrefix(key, mapiv1beta1.GroupName+"/") }
	maps.DeleteFunc(set.Labels, notMachineAPIs)
	maps.DeleteFunc(set.Annotations, notMachineAPIs)
	set.Name = s.ID.Name
	marks.Label(set, names.MAPIClusterLabel, s.Deployment.Spec.ClusterName)
	marks.Annotate(set, names.AuthoritativeAPIAnnotation, string(bridgev1.AuthorityClusterAPI))
	return set, nil
}

// NoMachineAPI says why twins would be of no use on this cluster, or is empty.
func NoMachineAPI(s *snapshot.Snapshot) string {
	switch {
	case !s.MachineAPI:
		return "this cluster has no Machine API"
	case !s.Platform.RunsMachineAPI():
		return fmt.Sprintf("on platform %s the Machine API's controllers do not run, and no Node would be linked to a MachineSet's Machines", s.Platform.Type)
	default:
		return ""
	}
}
