// Package fleet reads a cluster's sets and machines, under both APIs, into the values that the commands report and decide on.
package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// Fleet is every Machine API MachineSet and Machine of a cluster, sets first and then by name.
type Fleet struct {
	subjects []*Subject
	// Installed is false if the cluster does not serve Handovers.
	Installed bool
}

// Read lists the Machine API's objects and their Handovers.
func Read(ctx context.Context, c client.Client) (*Fleet, error) {
	var (
		sets      mapiv1beta1.MachineSetList
		machines  mapiv1beta1.MachineList
		handovers bridgev1.HandoverList
	)
	if err := list(ctx, c, "MachineSets", &sets); err != nil {
		return nil, err
	}
	if err := list(ctx, c, "Machines", &machines); err != nil {
		return nil, err
	}
	err := c.List(ctx, &handovers, client.InNamespace(names.MachineNamespace))
	if err != nil && !Absent(err) {
		return nil, fmt.Errorf("listing Handovers: %w", err)
	}

	f := &Fleet{Installed: err == nil}
	index := map[bridgev1.Subject]*Subject{}
	for i := range sets.Items {
		s := setSubject(&sets.Items[i])
		index[s.Subject], f.subjects = s, append(f.subjects, s)
	}
	for i := range machines.Items {
		machine := &machines.Items[i]
		s := machineSubject(machine)
		index[s.Subject], f.subjects = s, append(f.subjects, s)
		if owner := metav1.GetControllerOf(machine); owner != nil && owner.Kind == bridgev1.SubjectMachineSet {
			if set := index[bridgev1.Subject{Kind: owner.Kind, Name: owner.Name}]; set != nil {
				set.Machines = append(set.Machines, machine)
			}
		}
	}
	for i, h := range handovers.Items {
		if s := index[h.Spec.Subject]; s != nil {
			s.Handover = &handovers.Items[i]
		}
	}
	slices.SortFunc(f.subjects, func(a, b *Subject) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name))
	})
	return f, nil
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
	for _, s := range f.subjects {
		if s.Subject == id {
			return s
		}
	}
	return &Subject{Subject: id}
}

// Movable returns the subjects that can have a Handover.
func (f *Fleet) Movable() []*Subject {
	return slices.DeleteFunc(slices.Clone(f.subjects), func(s *Subject) bool { return s.Refusal != "" && s.Handover == nil })
}

// NotFound is the error for a subject that has no object.
func (f *Fleet) NotFound(s *Subject) error {
	hint := "'oc capi status' lists them"
	if f.Find(bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: s.Name}).Object != nil {
		hint = "for the Machine of that name, write machine/" + s.Name
	}
	return fmt.Errorf("no Machine API %s named %q in %s; %s", s.Kind, s.Name, names.MachineNamespace, hint)
}
