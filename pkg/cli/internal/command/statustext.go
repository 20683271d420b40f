package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

func describeDrains(reports []fleet.SetReport) string {
	var commands []string
	for _, r := range reports {
		for _, m := range r.Machines {
			if m.SkipDrain != "" {
				commands = append(commands, m.SkipDrain)
			}
		}
	}
	if len(commands) == 0 {
		return ""
	}
	return "\n\nIf a drain is stuck, this deletes the machine without it, whatever the disruption budgets say:\n" + output.Indent(strings.Join(commands, "\n"), "  ")
}

func describeSets(reports []fleet.SetReport, wide bool) string {
	header := []string{"NAME", "AUTHORITY", "DESIRED", "CURRENT", "READY", "OUTDATED", "SYNCHRONIZED"}
	if wide {
		header = append(header, "PHASE", "MIGRATABLE", "TEMPLATE", "BOOT-IMAGE", "REASON")
	}
	rows := [][]string{append(header, "MESSAGE")}
	for _, r := range reports {
		row := []string{
			r.Title(), string(r.Authority), fmt.Sprint(r.Desired), fmt.Sprint(r.Current), fmt.Sprint(r.Ready),
			fmt.Sprint(len(r.Outdated)), cmp.Or(string(r.Synchronized), "-"),
		}
		if wide {
			row = append(row, cmp.Or(string(r.Phase), "-"), cmp.Or(string(r.Migratable), "-"), cmp.Or(r.Template, "-"), bootImageState(r), r.Reason)
		}
		rows = append(rows, append(row, r.Message))
	}
	return output.Table(rows)
}

func bootImageState(r fleet.SetReport) string {
	if r.BootImage == nil {
		return "-"
	}
	return string(r.BootImage.State)
}

// describeReplacements gives a paragraph for each thing that a set's one row may have had no room for.
func describeReplacements(r fleet.SetReport, detailed bool) string {
	var out strings.Builder
	if failed := r.FailedChecks(); len(failed) > 0 {
		// The row has the first message, but not its fix.
		if !detailed {
			failed = failed[:1]
		}
		fmt.Fprintf(&out, "\n\nChecks of %s:%s", r.Title(), describeChecks(failed))
	}
	if len(r.Outdated) > 0 {
		fmt.Fprintf(&out, "\n\nOut of date in %s: %s", r.Title(), strings.Join(r.Outdated, ", "))
		if r.NextStep != "" {
			out.WriteString("\n  " + r.NextStep)
		}
	}
	addUnlessInRow := func(what, text string) {
		if !strings.HasSuffix(r.Message, text) {
			fmt.Fprintf(&out, "\n\n%s of %s: %s", what, r.Title(), output.OneLine(text))
		}
	}
	if r.Rollout != nil && (r.Rollout.Active || detailed) {
		addUnlessInRow("Rollout", r.Rollout.Describe())
	}
	if r.Policy != nil && r.Policy.Active == metav1.ConditionFalse {
		addUnlessInRow("Inactive MachineRolloutPolicy", cmp.Or(r.Policy.Message, r.Policy.Reason))
	}
	return out.String()
}

func describeMachines(r fleet.SetReport, wide bool) string {
	if len(r.Machines) == 0 {
		return r.Title() + " has no machines."
	}
	header := []string{"MACHINE", "PHASE", "NODE", "UP-TO-DATE"}
	if wide {
		header = append(header, "FAILURE DOMAIN", "VM")
	}
	rows := [][]string{append(header, "WAITING FOR")}
	for _, m := range r.Machines {
		upToDate := "yes"
		if slices.Contains(r.Outdated, m.Name) {
			upToDate = "no"
		} else if m.Phase == mapiv1beta1.PhaseDeleting {
			upToDate = "-" // It is never counted as out of date.
		}
		row := []string{m.Name, cmp.Or(m.Phase, "-"), cmp.Or(m.Node, "-"), upToDate}
		if wide {
			row = append(row, cmp.Or(m.FailureDomain, "-"), cmp.Or(m.VM, "-"))
		}
		rows = append(rows, append(row, cmp.Or(m.WaitingFor, "-")))
	}
	return output.Table(rows)
}
