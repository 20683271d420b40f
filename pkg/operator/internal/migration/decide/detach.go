package decide

import (
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/nodesettings"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// DetachRequest returns the object and the annotation that ask for a detach, or nil.
func DetachRequest(s *snapshot.Snapshot) (_ client.Object, annotation string) {
	if o := s.Subject().Object(); o != nil && slices.Contains([]string{"true", names.DetachForce}, o.GetAnnotations()[names.DetachAnnotation]) {
		return o, names.DetachAnnotation
	}
	if !s.Standalone && s.Deployment != nil && s.Deployment.Annotations[names.MachineSetAnnotation] == "false" {
		return s.Deployment, names.MachineSetAnnotation
	}
	return nil, ""
}

// DetachAsked says whether the subject has a request to detach it.
func DetachAsked(s *snapshot.Snapshot) bool {
	o, _ := DetachRequest(s)
	return o != nil
}

// DetachObstacles are what stands in the way of a detach.
type DetachObstacles struct {
	// Refusals always hold, Losses hold unless the detach is forced, and Pending pass with no help.
	Refusals, Losses, Pending []string
}

// ObstaclesToDetach finds them, whether or not anyone has asked.
func ObstaclesToDetach(s *snapshot.Snapshot) (found DetachObstacles) {
	if s.Subject().Object() == nil {
		return found // Only the MachineDeployment is left to keep.
	}
	var err error
	if s.MAPISet != nil {
		_, err = StandaloneSet(s)
	} else {
		_, err = StandaloneMachine(s)
	}
	if err != nil {
		found.Refusals = append(found.Refusals, err.Error())
	}
	found.Losses = lossesOfDetach(s)
	var pushed *mapiv1beta1.MachineSpec
	if s.MAPISet != nil {
		pushed = s.MAPISet.Spec.Template.Spec.DeepCopy()
		nodesettings.Remove(pushed, nodesettings.Of(s.Deployment))
	}
	for _, m := range s.Machines {
		switch {
		case !m.Living() || !m.OnClusterAPI() || m.Twin == nil || m.Twin.Status.NodeRef == nil:
			found.Pending = append(found.Pending, fmt.Sprintf("Machine %s is still joining or leaving", m.Name))
		case pushed != nil && !nodesettings.Carries(m.Twin.Spec, *pushed):
			found.Refusals = append(found.Refusals, fmt.Sprintf(
				"Machine %s lacks Node labels, annotations, taints or hooks of the template, which Cluster API would push to it: add them to it, or replace it", m.Name))
		}
	}
	return found
}

// lossesOfDetach names what works only through the Machine API.
func lossesOfDetach(s *snapshot.Snapshot) (losses []string) {
	set, labels := s.MAPISet, s.Subject().Object().GetLabels()
	if set != nil {
		labels = set.Spec.Template.Labels
	}
	if set != nil && (marks.Has(set, names.MAPIAutoscalerMinAnnotation) || marks.Has(set, names.MAPIAutoscalerMaxAnnotation)) {
		losses = append(losses, "the set is autoscaled, and OpenShift's autoscaler cannot scale a MachineDeployment: remove its MachineAutoscaler, or use oc capi detach --force")
	}
	if strings.EqualFold(labels[names.MAPIOSLabel], "Windows") {
		losses = append(losses, "its machines run Windows, and the Windows operator knows only the Machine API, so new VMs would never join: keep it as it is, or use oc capi detach --force")
	}
	for _, check := range s.HealthChecks {
		if handover.RemediatesExternally(check) {
			losses = append(losses, fmt.Sprintf("MachineHealthCheck %s remediates it externally, which only the Machine API does: keep it as it is, or use oc capi detach --force", check.Name))
		}
	}
	return losses
}

// DetachRefusals says why the detach that is asked for does not go ahead.
func DetachRefusals(s *snapshot.Snapshot, found DetachObstacles) []string {
	refusals := found.Refusals
	if o := s.Subject().Object(); o == nil || o.GetAnnotations()[names.DetachAnnotation] != names.DetachForce {
		refusals = slices.Concat(refusals, found.Losses)
	}
	if s.Deployment != nil && s.Deployment.Annotations[names.MachineSetAnnotation] == "true" {
		refusals = append(refusals, fmt.Sprintf("MachineDeployment %s has the annotation %s=true, and would be attached again: set that to false, or use oc capi detach",
			s.Deployment.Name, names.MachineSetAnnotation))
	}
	return refusals
}

// standaloneOptions convert to the form that needs no twin.
func standaloneOptions(s *snapshot.Snapshot) convert.Options {
	options := s.Options()
	options.Form = convert.Standalone
	return options
}

// StandaloneSet is the pool that a MachineSet becomes.
func StandaloneSet(s *snapshot.Snapshot) (*convert.Set, error) {
	pool, err := convert.MachineSet(s.MAPISet, standaloneOptions(s))
	if err != nil {
		return nil, err
	}
	// Health checks find a machine by these, which until now have come from its twin.
	for key, value := range s.MAPISet.Spec.Template.Labels {
		if mirrored := handover.MirroredLabel(key); mirrored != key {
			pool.Deployment.Spec.Template.Labels[mirrored] = value
		}
	}
	return pool, nil
}

// StandaloneMachine is what a single Machine becomes without its twin.
func StandaloneMachine(s *snapshot.Snapshot) (*convert.Pair, error) {
	twin := s.Machines[0].Twin.DeepCopy()
	marks.Set(twin, names.MAPIExcludeDrainAnnotation, false)
	return convert.Machine(twin, standaloneOptions(s))
}
