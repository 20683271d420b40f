package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/summary"
)

// statusReport is the top level of the status in JSON or YAML.
type statusReport struct {
	Items    []fleet.SetReport `json:"items"`
	Problems []fleet.Problem   `json:"problems,omitempty"`

	// bootImageAdvice is a line on the sets that are behind, or empty.
	bootImageAdvice string
}

// statusRun is one run of status.
type statusRun struct {
	*app
	selected    selection
	watch, wait bool
	timeout     time.Duration
	format      *output.Format

	client client.Client
}

func (a *app) statusCommand() *cobra.Command {
	s := &statusRun{app: a}
	cmd := &cobra.Command{
		Use:   "status [SET|POOL|machine/NAME ... | -l SELECTOR]",
		Short: "Show which API controls each set, and what is being waited for",
		Long: `Show which API controls each set and pool, how many of its machines are ready or out of date, and
what is being waited for. Name one to see it machine by machine. Warnings say if the operator, Cluster
API core or the provider is not running, if Prism Central cannot be used, and if a VM is unclaimed.

A set's row says if a new machine would fail, as when its image is missing from Prism, and how far its
rollout has come. A machine is out of date if its VM was made from another template. Only a rollout
replaces it for that.`,
		Example: `  # Every set
  oc capi status

  # One set, machine by machine, as it changes
  oc capi status worker --watch

  # In a script, after scaling some sets
  oc capi status -l tier=web --wait --timeout 20m`,
		ValidArgsFunction: a.completeSubjectsAndPools,
		Args: func(_ *cobra.Command, args []string) error {
			s.selected.all = len(args) == 0 && s.selected.selector == ""
			if err := s.selected.parse(args); !errors.Is(err, errNoSelection) {
				return err
			}
			return errors.New("give names or --selector, not both")
		},
		RunE: action(s.run),
	}
	cmd.Flags().StringVarP(&s.selected.selector, "selector", "l", "", "Only the sets and pools whose labels match, as in key=value")
	cmd.Flags().BoolVarP(&s.watch, "watch", "w", false, "Print the status again whenever it changes")
	cmd.Flags().BoolVar(&s.wait, "wait", false, "First wait until each set has all its machines Ready, with nothing under way")
	cmd.Flags().DurationVar(&s.timeout, "timeout", 10*time.Minute, "How long --wait waits; 0 is for ever")
	cmd.MarkFlagsMutuallyExclusive("watch", "wait")
	s.format = output.Flag(cmd, "", output.Wide, output.JSON, output.YAML)
	return cmd
}

func (s *statusRun) run(ctx context.Context, _ []string) (err error) {
	if s.timeout < 0 {
		return usagef("--timeout must not be negative")
	}
	if s.client, err = s.connect(); err != nil {
		return err
	}
	report, err := s.read(ctx)
	if err != nil {
		s.warnOf(report.Problems)
		return err
	}
	var waitErr error
	if s.wait {
		report, waitErr = s.settled(ctx, report)
	}
	text, notes, err := s.render(report)
	if s.show(text, notes); s.watch && err == nil {
		s.keepWatching(ctx, text, notes)
	}
	return errors.Join(waitErr, err)
}

// read returns the problems even if a named set does not exist.
func (s *statusRun) read(ctx context.Context) (statusReport, error) {
	snap, err := fleet.ReadSnapshot(ctx, s.client, s.clock.Now)
	if err != nil {
		return statusReport{}, err
	}
	reports := fleet.Matching(snap.Reports(), s.selected.matcher)
	if len(s.selected.named) > 0 {
		if reports, err = snap.SelectReports(reports, s.selected.named); err != nil {
			missing := leaves(err)
			for i := range missing {
				missing[i] = refusal(reasonNotFound, missing[i])
			}
			err = errors.Join(missing...)
		}
	}
	report := statusReport{Items: append([]fleet.SetReport{}, reports...), Problems: append(snap.Problems(), fleet.NeedHelp(reports)...)}
	if err != nil {
		return report, err
	}
	images, err := fleet.ReadBootImages(ctx, s.client, snap.Fleet)
	if err != nil {
		return report, err
	}
	for i, r := range report.Items {
		report.Items[i].BootImage = images.Report(r.Kind, r.Name)
	}
	report.bootImageAdvice = images.Advice(reports)
	return report, nil
}

// settled waits for every set to settle, and returns the last report whether they have or not.
func (s *statusRun) settled(ctx context.Context, report statusReport) (statusReport, error) {
	w := waiter{app: s.app, subject: "waiting", timeout: s.timeout, deadline: deadlineAfter(s.timeout), pace: 4}
	err := w.until(ctx, func() (string, error) {
		latest, err := s.read(ctx)
		if _, reason := classify(err); reason == reasonNotFound {
			return "", err
		} else if err != nil {
			return retryUnlessDenied(err)
		}
		if report = latest; len(report.Items) == 0 && s.selected.selector != "" {
			return "", fmt.Errorf("no set or pool matches %q", s.selected.selector)
		}
		var waiting []string
		for _, r := range report.Items {
			if !r.Settled {
				waiting = append(waiting, r.Title()+": "+cmp.Or(r.Message, r.Reason))
			}
		}
		return summary.Join(waiting, "; "), nil
	})
	return report, err
}

func (s *statusRun) show(text string, notes []string) {
	for _, note := range notes {
		s.notef("%s", note)
	}
	if text != "" {
		s.resultf("%s", text)
	}
}

// keepWatching outlasts errors, such as those of an API server that is restarting.
func (s *statusRun) keepWatching(ctx context.Context, lastText string, lastNotes []string) {
	for sleep(ctx, 8*s.interval) {
		report, readErr := s.read(ctx)
		if ctx.Err() != nil {
			return
		}
		text, notes, err := s.render(report)
		if err = cmp.Or(readErr, err); err != nil {
			text, notes = lastText, append(warningsOf(report), "warning: "+err.Error())
		}
		if !slices.Equal(notes, lastNotes) {
			s.show("", notes)
		}
		switch {
		case text == lastText:
		case s.format.Value == output.JSON:
			s.resultf("%s", text)
		case s.format.Value == output.YAML:
			s.resultf("---\n%s", text)
		default:
			s.resultf("\n%s\n%s", time.Now().Format(time.TimeOnly), text)
		}
		lastText, lastNotes = text, notes
	}
}

func warningsOf(report statusReport) (notes []string) {
	for _, problem := range report.Problems {
		notes = append(notes, "warning: "+problem.Message)
	}
	return notes
}

func (s *statusRun) render(report statusReport) (text string, notes []string, err error) {
	notes = warningsOf(report)
	switch {
	case s.format.Structured():
		var out strings.Builder
		err := output.Print(&out, s.format, report)
		return strings.TrimSuffix(out.String(), "\n"), notes, err
	case len(report.Items) == 0 && s.selected.selector != "":
		return "", append(notes, "No set or pool has such labels."), nil
	case len(report.Items) == 0:
		return "", append(notes, "No Nutanix worker sets or Machines in "+names.MachineNamespace+"."), nil
	}
	wide := s.format.Value == output.Wide
	detailed := len(s.selected.named) > 0
	text = describeSets(report.Items, wide)
	for _, r := range report.Items {
		text += describeReplacements(r, detailed)
	}
	if report.bootImageAdvice != "" {
		text += "\n\n" + report.bootImageAdvice
	}
	if detailed {
		for _, r := range report.Items {
			text += "\n\n" + describeMachines(r, wide)
		}
	}
	return text + describeDrains(report.Items), notes, nil
}
