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

// stranded returns the subjects that --all would take if their Machine API objects were not gone.
func (s *selection) stranded(f *fleet.Fleet) []*fleet.Subject {
	return slices.DeleteFunc(f.WithoutObject(), func(subject *fleet.Subject) bool { return !s.all || !subject.Stranded() })
}

func (a *app) warnOfStranded(subjects []*fleet.Subject) {
	for _, s := range subjects {
		a.notef("warning: %s: skipped: %s", s, s.StrandedMessage())
	}
}

// from returns the named subjects in the order given, whether they exist or not, or else those that match.
func (s *selection) from(f *fleet.Fleet) ([]*fleet.Subject, error) {
	var out []*fleet.Subject
	for _, id := range s.named {
		out = append(out, f.Find(id))
	}
	if len(out) > 0 {
		return out, nil
	}
	out = slices.DeleteFunc(f.Movable(), func(candidate *fleet.Subject) bool {
		return !s.matcher.Matches(labels.Set(candidate.Object.GetLabels()))
	})
	if len(out) == 0 && s.selector != "" {
		return nil, fmt.Errorf("no Nutanix worker MachineSet or Machine matches %q", s.selector)
	}
	return out, nil
}
