package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

var errNoSelection = errors.New("give one of: names (SET or machine/NAME), --selector, --all")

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
		return errNoSelection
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
func (s *selection) from(f *fleet.Fleet) ([]*fleet.Subject, error) {
	return s.choose(setOrMachine, f.Movable(), func(id bridgev1.Subject) []*fleet.Subject { return []*fleet.Subject{f.Find(id)} })
}

// pools is from for attach.
func (s *selection) pools(f *fleet.Fleet) ([]*fleet.Subject, error) {
	return s.choose("pool", f.Attachable(), f.PoolMembers)
}

func (s *selection) choose(noun string, candidates []*fleet.Subject, find func(bridgev1.Subject) []*fleet.Subject) (out []*fleet.Subject, _ error) {
	for _, id := range s.named {
		for _, found := range find(id) {
			if !slices.ContainsFunc(out, func(have *fleet.Subject) bool { return have.Subject == found.Subject }) {
				out = append(out, found)
			}
		}
	}
	if len(out) > 0 {
		return out, nil
	}
	out = slices.DeleteFunc(candidates, func(candidate *fleet.Subject) bool { return !s.matcher.Matches(labels.Set(candidate.Labels())) })
	if len(out) == 0 && s.selector != "" {
		return nil, refusal(reasonNotFound, fmt.Errorf("no %s matches %q", noun, s.selector))
	}
	return out, nil
}
