package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

const (
	controlPlaneReason = "control-plane Machines stay on the Machine API, where etcd's and the control plane's operators manage them"
	notInstalled       = "capibridge is not installed on this cluster, or has not started"
	checkOperator      = "check 'oc get clusteroperator " + names.ClusterOperator + "'"
)

// subject is a Machine API MachineSet, or a single Machine.
type subject struct {
	bridgev1.Subject
	// object is a *MachineSet or a *Machine, or nil if there is none of this name.
	object   client.Object
	machines []*mapiv1beta1.Machine
	// handover is nil until the operator has seen the subject.
	handover *bridgev1.Handover
	// refusal says why the subject can never move.
	refusal string
}

func (s *subject) String() string {
	return strings.ToLower(s.Kind) + "/" + s.Name
}

// argument is how a command line names the subject.
func (s *subject) argument() string {
	if s.Kind == bridgev1.SubjectMachineSet {
		return s.Name
	}
	return s.String()
}

func (s *subject) phase() bridgev1.Phase {
	if s.handover == nil {
		return bridgev1.PhaseMachineAPI
	}
	return s.handover.Spec.Phase
}

// condition returns a condition of the Handover, or the zero value.
func (s *subject) condition(name string) metav1.Condition {
	if s.handover != nil {
		if c := meta.FindStatusCondition(s.handover.Status.Conditions, name); c != nil {
			return *c
		}
	}
	return metav1.Condition{}
}

// observed says whether the Handover's status describes the subject as it is now.
func (s *subject) observed() bool {
	return s.handover != nil && len(s.handover.Status.Conditions) > 0 &&
		s.handover.Status.ObservedGeneration >= s.handover.Generation &&
		s.handover.Status.SubjectGeneration >= s.object.GetGeneration()
}

func isControlPlane(machine *mapiv1beta1.Machine) bool {
	owner := metav1.GetControllerOf(machine)
	return hasControlPlaneRole(machine.Labels) || owner != nil && owner.Kind == "ControlPlaneMachineSet"
}

func hasControlPlaneRole(labels map[string]string) bool {
	return slices.ContainsFunc([]string{labels[names.MAPIRoleLabel], labels[names.MAPITypeLabel]}, func(role string) bool {
		return role == "master" || role == "control-plane"
	})
}

// fleet is every Machine API MachineSet and Machine of a cluster, sets first and then by name.
type fleet struct {
	subjects []*subject
	// installed is false if the cluster does not serve Handovers.
	installed bool
}

func readFleet(ctx context.Context, c client.Client) (*fleet, error) {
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
	if err != nil && !absent(err) {
		return nil, fmt.Errorf("listing Handovers: %w", err)
	}

	f := &fleet{installed: err == nil}
	index := map[bridgev1.Subject]*subject{}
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
				set.machines = append(set.machines, machine)
			}
		}
	}
	for i, handover := range handovers.Items {
		if s := index[handover.Spec.Subject]; s != nil {
			s.handover = &handovers.Items[i]
		}
	}
	slices.SortFunc(f.subjects, func(a, b *subject) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name))
	})
	return f, nil
}

func setSubject(set *mapiv1beta1.MachineSet) *subject {
	s := &subject{Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: set.Name}, object: set}
	switch {
	case hasControlPlaneRole(set.Spec.Template.Labels):
		s.refusal = controlPlaneReason
	case !convert.IsNutanix(set.Spec.Template.Spec.ProviderSpec):
		s.refusal = "its providerSpec is not for Nutanix"
	}
	return s
}

func machineSubject(machine *mapiv1beta1.Machine) *subject {
	s := &subject{
		Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: machine.Name},
		object:  machine, machines: []*mapiv1beta1.Machine{machine},
	}
	switch owner := metav1.GetControllerOf(machine); {
	case isControlPlane(machine):
		s.refusal = controlPlaneReason
	case owner != nil && owner.Kind == bridgev1.SubjectMachineSet:
		s.refusal = fmt.Sprintf("it belongs to MachineSet %s, and a set moves with all its Machines; name the set instead", owner.Name)
	case !convert.IsNutanix(machine.Spec.ProviderSpec):
		s.refusal = "its providerSpec is not for Nutanix"
	}
	return s
}

// find returns a subject with no object if the fleet has none of that name.
func (f *fleet) find(id bridgev1.Subject) *subject {
	for _, s := range f.subjects {
		if s.Subject == id {
			return s
		}
	}
	return &subject{Subject: id}
}

// movable returns the subjects that can have a Handover.
func (f *fleet) movable() []*subject {
	return slices.DeleteFunc(slices.Clone(f.subjects), func(s *subject) bool { return s.refusal != "" && s.handover == nil })
}

func (f *fleet) notFound(s *subject) error {
	hint := "'oc capi status' lists them"
	if f.find(bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: s.Name}).object != nil {
		hint = "for the Machine of that name, write machine/" + s.Name
	}
	return fmt.Errorf("no Machine API %s named %q in %s; %s", s.Kind, s.Name, names.MachineNamespace, hint)
}

// selection is the subjects that a command line asks for.
type selection struct {
	all      bool
	selector string

	named   []bridgev1.Subject
	matcher labels.Selector
}

func (a *app) selectionFlags(cmd *cobra.Command) *selection {
	s := &selection{}
	cmd.Flags().BoolVar(&s.all, "all", false, "Every Nutanix worker MachineSet, and every worker Machine that has no set")
	cmd.Flags().StringVarP(&s.selector, "selector", "l", "", "Those among --all whose labels match, as in key=value")
	cmd.ValidArgsFunction = a.completeSubjects
	cmd.Args = func(_ *cobra.Command, args []string) error { return s.parse(args) }
	return s
}

func (s *selection) parse(args []string) (err error) {
	ways := slices.DeleteFunc([]bool{len(args) > 0, s.all, s.selector != ""}, func(used bool) bool { return !used })
	if len(ways) != 1 {
		return errors.New("give one of: names (SET or machine/NAME), --selector, --all")
	}
	if s.matcher, err = labels.Parse(s.selector); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	s.named, err = parseSubjects(args)
	return err
}

// parseSubjects also takes what oc get -o name prints.
func parseSubjects(args []string) ([]bridgev1.Subject, error) {
	var out []bridgev1.Subject
	for _, arg := range args {
		kind, name, qualified := strings.Cut(arg, "/")
		if !qualified {
			kind, name = "machineset", arg
		}
		id := bridgev1.Subject{Name: name}
		kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
		switch strings.TrimSuffix(kind, "s") {
		case "machineset", "machinedeployment":
			id.Kind = bridgev1.SubjectMachineSet
		case "machine":
			id.Kind = bridgev1.SubjectMachine
		}
		if id.Kind == "" || name == "" {
			return nil, fmt.Errorf("%q is neither SET nor machine/NAME", arg)
		}
		if !slices.Contains(out, id) {
			out = append(out, id)
		}
	}
	return out, nil
}

// from returns the named subjects in the order given, whether they exist or not, or else those that match.
func (s *selection) from(f *fleet) ([]*subject, error) {
	var out []*subject
	for _, id := range s.named {
		out = append(out, f.find(id))
	}
	if len(out) > 0 {
		return out, nil
	}
	out = slices.DeleteFunc(f.movable(), func(candidate *subject) bool {
		return !s.matcher.Matches(labels.Set(candidate.object.GetLabels()))
	})
	if len(out) == 0 && s.selector != "" {
		return nil, fmt.Errorf("no Nutanix worker MachineSet or Machine matches %q", s.selector)
	}
	return out, nil
}

// refresh reads the subject's object and Handover again. Either is nil once it is gone.
func (s *subject) refresh(ctx context.Context, c client.Client) error {
	var object client.Object = &mapiv1beta1.MachineSet{}
	if s.Kind == bridgev1.SubjectMachine {
		object = &mapiv1beta1.Machine{}
	}
	if err := c.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: s.Name}, object); absent(err) {
		object = nil
	} else if err != nil {
		return err
	}
	var handovers bridgev1.HandoverList
	if err := c.List(ctx, &handovers, client.InNamespace(names.MachineNamespace)); err != nil {
		return err
	}
	s.object, s.handover = object, nil
	for i := range handovers.Items {
		if handovers.Items[i].Spec.Subject == s.Subject {
			s.handover = &handovers.Items[i]
		}
	}
	return nil
}
