package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

// statusReport is the top level of the status in JSON or YAML.
type statusReport struct {
	Items    []fleet.SetReport `json:"items"`
	Problems []fleet.Problem   `json:"problems,omitempty"`
}

func (a *app) statusCommand() *cobra.Command {
	var (
		watch bool
		named []bridgev1.Subject
	)
	cmd := &cobra.Command{
		Use:   "status [SET|machine/NAME ...]",
		Short: "Show which API controls each set, and what is being waited for",
		Long: `Show which API controls each set, how many of its machines are ready or out of date, and what is
being waited for. Name a set to see it machine by machine. Warnings say if the operator, Cluster API
core or the provider is not running, if Prism Central cannot be used, and if a VM is unclaimed.

A machine is out of date if its VM was made from another template. It is never replaced for that.`,
		Example: `  # Every set
  oc capi status

  # One set, machine by machine, as it changes
  oc capi status worker --watch`,
		ValidArgsFunction: a.completeSubjects,
		Args: func(_ *cobra.Command, args []string) (err error) {
			named, err = parseSubjects(args)
			return err
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Print the status again whenever it changes")
	outputFormat := output.Flag(cmd, "", output.Wide, output.JSON, output.YAML)
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		c, err := a.connect()
		if err != nil {
			return err
		}
		text, notes, err := a.renderStatus(ctx, c, named, outputFormat)
		if a.showStatus(text, notes); err != nil {
			return err
		}
		if watch {
			a.watchStatus(ctx, c, named, outputFormat, text, notes)
		}
		return nil
	})
	return cmd
}

func (a *app) showStatus(text string, notes []string) {
	for _, note := range notes {
		a.notef("%s", note)
	}
	if text != "" {
		a.resultf("%s", text)
	}
}

// watchStatus outlasts errors, such as those of an API server that is restarting.
func (a *app) watchStatus(ctx context.Context, c client.Client, named []bridgev1.Subject, outputFormat *output.Format, lastText string, lastNotes []string) {
	for sleep(ctx, 8*a.interval) {
		text, notes, err := a.renderStatus(ctx, c, named, outputFormat)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			text, notes = lastText, append(notes, "warning: "+err.Error())
		}
		if !slices.Equal(notes, lastNotes) {
			a.showStatus("", notes)
		}
		switch {
		case text == lastText:
		case outputFormat.Value == output.JSON:
			a.resultf("%s", text)
		case outputFormat.Value == output.YAML:
			a.resultf("---\n%s", text)
		default:
			a.resultf("\n%s\n%s", time.Now().Format(time.TimeOnly), text)
		}
		lastText, lastNotes = text, notes
	}
}

func (a *app) renderStatus(ctx context.Context, c client.Client, named []bridgev1.Subject, outputFormat *output.Format) (text string, notes []string, err error) {
	snap, err := fleet.ReadSnapshot(ctx, c, a.clock.Now)
	if err != nil {
		return "", nil, err
	}
	reports, problems := snap.Reports(), snap.Problems()
	for _, problem := range problems {
		notes = append(notes, "warning: "+problem.Message)
	}
	if len(named) > 0 {
		if reports, err = snap.SelectReports(reports, named); err != nil {
			return "", notes, err
		}
	}
	switch {
	case outputFormat.Structured():
		var out strings.Builder
		err := output.Print(&out, outputFormat, statusReport{Items: append([]fleet.SetReport{}, reports...), Problems: problems})
		return strings.TrimSuffix(out.String(), "\n"), notes, err
	case len(reports) == 0:
		return "", append(notes, "No Nutanix worker sets or Machines in "+names.MachineNamespace+"."), nil
	}
	wide := outputFormat.Value == output.Wide
	text = describeSets(reports, wide)
	if len(named) > 0 {
		for _, report := range reports {
			text += "\n\n" + describeMachines(report, wide)
		}
	}
	return text, notes, nil
}

func describeSets(reports []fleet.SetReport, wide bool) string {
	header := []string{"NAME", "AUTHORITY", "DESIRED", "CURRENT", "READY", "OUTDATED", "SYNCHRONIZED"}
	if wide {
		header = append(header, "PHASE", "MIGRATABLE", "TEMPLATE")
	}
	rows := [][]string{append(header, "MESSAGE")}
	for _, r := range reports {
		row := []string{
			r.Title(), string(r.Authority), fmt.Sprint(r.Desired), fmt.Sprint(r.Current), fmt.Sprint(r.Ready),
			fmt.Sprint(len(r.Outdated)), cmp.Or(string(r.Synchronized), "-"),
		}
		if wide {
			row = append(row, cmp.Or(string(r.Phase), "-"), cmp.Or(string(r.Migratable), "-"), cmp.Or(r.Template, "-"))
		}
		rows = append(rows, append(row, r.Message))
	}
	text := output.Table(rows)
	for _, r := range reports {
		if len(r.Outdated) > 0 {
			text += fmt.Sprintf("\n\nOut of date in %s: %s", r.Title(), strings.Join(r.Outdated, ", "))
		}
	}
	return text
}

func describeMachines(r fleet.SetReport, wide bool) string {
	if len(r.Machines) == 0 {
		return r.Title() + " has no machines."
	}
	header := []string{"MACHINE", "PHASE", "NODE", "UP-TO-DATE"}
	if wide {
		header = append(header, "VM")
	}
	rows := [][]string{append(header, "WAITING FOR")}
	for _, m := range r.Machines {
		upToDate := "yes"
		if slices.Contains(r.Outdated, m.Name) {
			upToDate = "no"
		}
		row := []string{m.Name, cmp.Or(m.Phase, "-"), cmp.Or(m.Node, "-"), upToDate}
		if wide {
			row = append(row, cmp.Or(m.VM, "-"))
		}
		rows = append(rows, append(row, cmp.Or(m.WaitingFor, "-")))
	}
	return output.Table(rows)
}
