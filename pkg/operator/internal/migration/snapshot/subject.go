package snapshot

import (
	"maps"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// Subject is what differs between the kinds of thing that can be handed over.
type Subject interface {
	// Object is the Machine API object, or nil if that is gone. The other methods need it.
	Object() client.Object
	// Refusal says why it may never move, or is empty.
	Refusal() string
	// Template converts what its machines are made from, for the checks.
	Template() (*convert.Set, error)
	// FenceProbe is a Machine whose creation the fence must refuse.
	FenceProbe() (*mapiv1beta1.Machine, error)
	// Claim writes on a twin which subject it belongs to.
	Claim(twin *mapiv1beta1.Machine)
	// RecordAuthority writes on a twin which API controls it.
	RecordAuthority(twin *mapiv1beta1.Machine, authority mapiv1beta1.MachineAuthority)
}

// Subject returns the subject, by its kind.
func (s *Snapshot) Subject() Subject {
	if s.ID.Kind == bridgev1.SubjectMachine {
		return singleMachine{s}
	}
	return machineSet{s}
}

type machineSet struct{ *Snapshot }

func (s machineSet) Object() client.Object {
	if s.MAPISet == nil {
		return nil
	}
	return s.MAPISet
}

func (s machineSet) Refusal() string                 { return handover.SetRefusal(s.MAPISet) }
func (s machineSet) Template() (*convert.Set, error) { return s.Desired, s.ConversionErr }

func (s machineSet) FenceProbe() (*mapiv1beta1.Machine, error) {
	template, err := s.TemplateInForce()
	if err != nil {
		return nil, err
	}
	return ProbeFor(s.MAPISet, template), nil
}

// ProbeFor is the Machine that the Machine API would make for a set, less the role by which the fence might pass it over.
func ProbeFor(set *mapiv1beta1.MachineSet, template *mapiv1beta1.MachineTemplateSpec) *mapiv1beta1.Machine {
	probe := &mapiv1beta1.Machine{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		GenerateName: "fence-probe-", Labels: maps.Clone(template.Labels), OwnerReferences: []metav1.OwnerReference{*controlledBy(set)},
	}}
	delete(probe.Labels, names.MAPIRoleLabel)
	return probe
}

// Claim restores the owner and the selected labels, without which the Machine API would replace the machine after a rollback.
func (s machineSet) Claim(twin *mapiv1beta1.Machine) {
	delete(twin.Labels, names.HandoverLabel)
	if s.MAPISet != nil && !marks.Deleting(twin) {
		marks.SetController(twin, s.MAPISetRef())
		twin.Labels = labels.Merge(twin.Labels, s.MAPISet.Spec.Selector.MatchLabels)
	}
}

func (machineSet) RecordAuthority(twin *mapiv1beta1.Machine, authority mapiv1beta1.MachineAuthority) {
	if twin.Spec.AuthoritativeAPI != "" {
		twin.Spec.AuthoritativeAPI = authority
	}
}

type singleMachine struct{ *Snapshot }

func (s singleMachine) Object() client.Object {
	if len(s.Machines) == 0 || s.Machines[0].Twin == nil {
		return nil
	}
	return s.Machines[0].Twin
}

func (s singleMachine) Refusal() string { return handover.MachineRefusal(s.Machines[0].Twin) }

// Template is that of a set of one.
func (s singleMachine) Template() (*convert.Set, error) {
	m := s.Machines[0].Twin
	set := &mapiv1beta1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels}}
	set.Spec.Selector.MatchLabels, set.Spec.Template.Labels, set.Spec.Template.Spec.ProviderSpec = m.Labels, m.Labels, m.Spec.ProviderSpec
	return convert.MachineSet(set, s.Options())
}

func (s singleMachine) FenceProbe() (*mapiv1beta1.Machine, error) {
	m := s.Machines[0].Twin
	return &mapiv1beta1.Machine{ObjectMeta: metav1.ObjectMeta{Name: m.Name, Labels: m.Labels}, Spec: m.Spec}, nil
}

// Claim tells the twin from one that has lost its set, which a MachineSet may adopt.
func (s singleMachine) Claim(twin *mapiv1beta1.Machine) {
	marks.Label(twin, names.HandoverLabel, s.HandoverName())
}

// RecordAuthority writes nothing: on a single Machine that field is the admin's request.
func (singleMachine) RecordAuthority(*mapiv1beta1.Machine, mapiv1beta1.MachineAuthority) {}
