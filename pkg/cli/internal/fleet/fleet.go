// Package fleet reads a cluster's sets and machines, under both APIs, into the values that the commands report and decide on.
package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
)

// Fleet is every Machine API MachineSet and Machine of a cluster, and every pool that has a Handover, sets first and then by name.
type Fleet struct {
	subjects    []*Subject
	index       map[bridgev1.Subject]*Subject
	deployments map[string]*clusterv1.MachineDeployment
	// clashing are those whose shortened name is another's.
	clashing []*Subject
	// Installed is false if the cluster does not serve Handovers.
	Installed bool
}

// Read lists the Machine API's objects, their Handovers, and the MachineDeployments.
func Read(ctx context.Context, c client.Client) (*Fleet, error) {
	var (
		sets        mapiv1beta1.MachineSetList
		machines    mapiv1beta1.MachineList
		handovers   bridgev1.HandoverList
		capiSets    clusterv1.MachineSetList
		deployments clusterv1.MachineDeploymentList
	)
	if err := list(ctx, c, "MachineSets", &sets); err != nil {
		return nil, err
	}
	if err := list(ctx, c, "Machines", &machines); err != nil {
		return nil, err
	}
	if err := list(ctx, c, "Cluster API MachineSets", &capiSets); err != nil {
		return nil, err
	}
	if err := list(ctx, c, "MachineDeployments", &deployments); err != nil {
		return nil, err
	}
	err := c.List(ctx, &handovers, client.InNamespace(names.MachineNamespace))
	if err != nil && !Absent(err) {
		return nil, fmt.Errorf("listing Handovers: %w", err)
	}

	f := &Fleet{Installed: err == nil, index: map[bridgev1.Subject]*Subject{}, deployments: map[string]*clusterv1.MachineDeployment{}}
	for i, md := range deployments.Items {
		f.deployments[md.Name] = &deployments.Items[i]
	}
	for i := range sets.Items {
		f.add(setSubject(&sets.Items[i]))
	}
	for i := range machines.Items {
		f.add(machineSubject(&machines.Items[i]))
	}
	f.addHandovers(handovers.Items)
	f.addCAPISets(capiSets.Items)
	f.assignMachines(machines.Items)
	slices.SortFunc(f.subjects, func(a, b *Subject) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name))
	})
	return f, nil
}

func (f *Fleet) add(s *Subject) {
	if s.Kind == bridgev1.SubjectMachineSet {
		s.Deployment = f.deployments[convert.Name(s.Name)]
	}
	f.index[s.Subject], f.subjects = s, append(f.subjects, s)
}

// addHandovers also adds the pools, and the subjects whose object is gone, as after a forced removal or a partial restore.
func (f *Fleet) addHandovers(handovers []bridgev1.Handover) {
	owners := map[string]*Subject{}
	for i, h := range handovers {
		if f.index[h.Spec.Subject] == nil && h.Spec.Phase.Fenced() {
			f.add(&Subject{Subject: h.Spec.Subject})
		}
		if s := f.index[h.Spec.Subject]; s != nil {
			s.Handover, owners[h.Name] = &handovers[i], s
		}
	}
	for _, s := range f.subjects {
		if other := owners[handover.Name(s.Subject)]; other != nil && s.Handover == nil && s.Refusal == "" {
			s.Refusal = fmt.Sprintf("it cannot move, since its Handover would have the name of that of %s", other)
			f.clashing = append(f.clashing, s)
		}
	}
}

// addCAPISets adds the sets that have lost their Handover too.
func (f *Fleet) addCAPISets(sets []clusterv1.MachineSet) {
	known := map[string]bool{"": true}
	for _, s := range f.subjects {
		known[handover.Name(s.Subject)] = true
	}
	for _, set := range sets {
		if name := set.Labels[names.HandoverLabel]; !known[name] {
			known[name] = true
			f.add(&Subject{Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: name}, hasCAPISet: true})
		}
	}
}

// assignMachines gives each set its Machines. One that has lost its owner does not become a subject of its own.
func (f *Fleet) assignMachines(machines []mapiv1beta1.Machine) {
	for _, s := range f.subjects {
		if s.Kind != bridgev1.SubjectMachineSet {
			continue
		}
		set, _ := s.Object.(*mapiv1beta1.MachineSet)
		for _, m := range inventory.Of(s.Subject, &inventory.Evidence{MAPISet: set, Twins: machines}).Machines {
			s.Machines = append(s.Machines, m.Twin)
			member := f.index[bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: m.Twin.Name}]
			member.Refusal = cmp.Or(member.Refusal, "it belongs to MachineSet "+s.Name)
		}
	}
}

func setSubject(set *mapiv1beta1.MachineSet) *Subject {
	return &Subject{Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: set.Name}, Object: set, Refusal: handover.SetRefusal(set)}
}

func machineSubject(machine *mapiv1beta1.Machine) *Subject {
	return &Subject{
		Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: machine.Name},
		Object:  machine, Machines: []*mapiv1beta1.Machine{machine}, Refusal: handover.MachineRefusal(machine),
	}
}

// Find returns a subject with no object if the fleet has none of that name.
func (f *Fleet) Find(id bridgev1.Subject) *Subject {
	if f.index[id] == nil && id.Kind == bridgev1.SubjectMachineSet {
		return f.ofDeployment(id.Name)
	}
	return cmp.Or(f.index[id], &Subject{Subject: id})
}

// WithoutObject returns the subjects that are pools, stranded, or at the end of a detach.
func (f *Fleet) WithoutObject() []*Subject {
	return slices.DeleteFunc(slices.Clone(f.subjects), func(s *Subject) bool { return s.Object != nil })
}

// Movable returns the subjects that exist and can have a Handover.
func (f *Fleet) Movable() []*Subject {
	return slices.DeleteFunc(slices.Clone(f.subjects), func(s *Subject) bool {
		return s.Object == nil || (s.Refusal != "" && s.Handover == nil)
	})
}

// NotFound is the error for a subject that has no object.
func (f *Fleet) NotFound(s *Subject) error {
	if s.Stranded() {
		return fmt.Errorf("%s: %s", s, s.StrandedMessage())
	}
	if s.IsPool() {
		return fmt.Errorf("%s is on Cluster API alone, with no Machine API MachineSet; 'oc capi attach %s' gives it one", s.PoolTitle(), convert.Name(s.Name))
	}
	hint := "'oc capi status' lists them"
	if f.Find(bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: s.Name}).Object != nil {
		hint = "for the Machine of that name, write machine/" + s.Name
	}
	return fmt.Errorf("no Machine API %s named %q in %s; %s", s.Kind, s.Name, names.MachineNamespace, hint)
}
