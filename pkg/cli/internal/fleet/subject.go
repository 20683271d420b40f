package fleet

import (
	"context"
	"fmt"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// NotInstalled says that a cluster does not serve capibridge's kinds.
const NotInstalled = "capibridge is not installed on this cluster, or has not started"

// DeploymentKind is the kind by which a pool is shown.
const DeploymentKind = "MachineDeployment"

// Subject is a Machine API MachineSet, a single Machine, or a pool.
type Subject struct {
	bridgev1.Subject
	// Object is a *MachineSet or a *Machine, or nil if there is none of this name.
	Object   client.Object
	Machines []*mapiv1beta1.Machine
	// Deployment is the MachineDeployment of a set's or a pool's name, or nil.
	Deployment *clusterv1.MachineDeployment
	// Handover is nil until the operator has seen the subject.
	Handover *bridgev1.Handover
	// Refusal says why the subject can never move.
	Refusal string

	// hasCAPISet marks a set of which only Cluster API's objects are left.
	hasCAPISet bool
}

// Stranded says that the Machine API object is gone while Cluster API has the machines, and that no detach explains it.
func (s *Subject) Stranded() bool {
	return s.Object == nil && s.Phase().Fenced() && s.Phase() != bridgev1.PhaseDetaching && !s.Standalone()
}

// StrandedMessage says what became of a stranded subject, and what to do.
func (s *Subject) StrandedMessage() string {
	text := fmt.Sprintf("its Machine API %s is gone, and Cluster API still has its machines: create it again in %s", s.Kind, names.MachineNamespace)
	if s.Kind == bridgev1.SubjectMachineSet {
		text += fmt.Sprintf(", or delete the machines with MachineDeployment %s", convert.Name(s.Name))
	}
	return text
}

func (s *Subject) String() string {
	return strings.ToLower(s.Kind) + "/" + s.Name
}

// Argument is how a command line names the subject.
func (s *Subject) Argument() string {
	if s.Kind == bridgev1.SubjectMachineSet {
		return s.Name
	}
	return s.String()
}

// Phase is the Handover's phase. With no Handover, it goes by which API has objects.
func (s *Subject) Phase() bridgev1.Phase {
	switch {
	case s.Handover != nil:
		return s.Handover.Spec.Phase
	case s.hasCAPISet:
		return bridgev1.PhaseClusterAPI
	}
	return bridgev1.PhaseMachineAPI
}

// Requested is the API that the subject's object asks for, as the operator will read it.
func (s *Subject) Requested() bridgev1.Authority {
	spec := bridgev1.HandoverSpec{Phase: bridgev1.PhaseMachineAPI}
	if s.Handover != nil {
		spec = s.Handover.Spec
	}
	target, _ := handover.Target(spec, handover.RequestOn(s.Object))
	return target
}

// Condition returns a condition of the Handover, or the zero value.
func (s *Subject) Condition(name string) metav1.Condition {
	if s.Handover != nil {
		if c := meta.FindStatusCondition(s.Handover.Status.Conditions, name); c != nil {
			return *c
		}
	}
	return metav1.Condition{}
}

// Observed says whether the Handover's status describes the subject as it is now.
func (s *Subject) Observed() bool {
	return s.Handover != nil && len(s.Handover.Status.Conditions) > 0 &&
		s.Handover.Status.ObservedGeneration >= s.Handover.Generation &&
		(s.Object == nil || s.Standalone() || s.Handover.Status.SubjectGeneration >= s.Object.GetGeneration())
}

// Size counts the machines, which for a pool have no twins.
func (s *Subject) Size() int {
	if s.Standalone() {
		return int(s.Handover.Status.Machines)
	}
	return len(s.Machines)
}

// replicas is how many machines the subject asks for.
func (s *Subject) replicas() int32 {
	if set, ok := s.Object.(*mapiv1beta1.MachineSet); ok && !s.Standalone() {
		return ptr.Deref(set.Spec.Replicas, 1)
	}
	if s.Deployment != nil {
		return ptr.Deref(s.Deployment.Spec.Replicas, 1)
	}
	return 1
}

// Labels are those of the Machine API object, or else of the MachineDeployment.
func (s *Subject) Labels() map[string]string {
	switch {
	case s.Object != nil:
		return s.Object.GetLabels()
	case s.Deployment != nil:
		return s.Deployment.Labels
	}
	return nil
}

// IsWindows says whether the Windows Machine Config Operator looks after the subject's machines.
func (s *Subject) IsWindows() bool {
	labels := s.Labels()
	if set, ok := s.Object.(*mapiv1beta1.MachineSet); ok {
		labels = set.Spec.Template.Labels
	}
	return strings.EqualFold(labels[names.MAPIOSLabel], "Windows")
}

func (s *Subject) askedByField() bool {
	return handover.RequestOn(s.Object).Field == bridgev1.AuthorityClusterAPI
}

// Refresh reads the subject's object, MachineDeployment and Handover again. Each is nil once it is gone.
func (s *Subject) Refresh(ctx context.Context, c client.Client) error {
	var object client.Object = &mapiv1beta1.MachineSet{}
	if s.Kind == bridgev1.SubjectMachine {
		object = &mapiv1beta1.Machine{}
	}
	if err := c.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: s.Name}, object); Absent(err) {
		object = nil
	} else if err != nil {
		return err
	}
	var deployment *clusterv1.MachineDeployment
	if s.Kind == bridgev1.SubjectMachineSet {
		found := &clusterv1.MachineDeployment{}
		if err := c.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: convert.Name(s.Name)}, found); err == nil {
			deployment = found
		} else if !Absent(err) {
			return err
		}
	}
	var handovers bridgev1.HandoverList
	if err := c.List(ctx, &handovers, client.InNamespace(names.MachineNamespace)); err != nil {
		return err
	}
	s.Object, s.Deployment, s.Handover = object, deployment, nil
	for i := range handovers.Items {
		if handovers.Items[i].Spec.Subject == s.Subject {
			s.Handover = &handovers.Items[i]
		}
	}
	return nil
}
