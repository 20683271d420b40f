package command

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

// changeRun is what the commands that change something share.
type changeRun struct {
	*app
	dryRun dryRunMode
	format *output.Format
}

func (r *changeRun) addFlags(cmd *cobra.Command) {
	r.dryRun.addFlag(cmd)
	r.format = output.Flag(cmd, "", output.JSON, output.YAML)
}

// sayf writes a line of the result for people, and nothing where a program reads the output.
func (r *changeRun) sayf(format string, args ...any) {
	if !r.format.Structured() {
		r.resultf(format, args...)
	}
}

// didf is sayf for a change, which a dry run has not made.
func (r *changeRun) didf(format string, args ...any) {
	if r.dryRun.on() {
		format += " (dry run)"
	}
	r.sayf(format, args...)
}

// runReport is the top level of such a command's JSON or YAML.
type runReport struct {
	Command string      `json:"command"`
	DryRun  bool        `json:"dryRun"`
	Result  outcome     `json:"result"`
	Reason  string      `json:"reason"`
	Message string      `json:"message,omitempty"`
	Items   []setResult `json:"items"`
	// Actions are the changes to things other than sets.
	Actions []actionResult `json:"actions,omitempty"`
	// Warnings are about the run as a whole.
	Warnings []string `json:"warnings,omitempty"`
}

// setResult is what became of one set, single machine or pool.
type setResult struct {
	Kind     string   `json:"kind"`
	Name     string   `json:"name"`
	Result   outcome  `json:"result"`
	Reason   string   `json:"reason"`
	Message  string   `json:"message,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Checks are those that refused a migration.
	Checks []bridgev1.Check `json:"checks,omitempty"`
	// Changes are how its VMs and Nodes differ from before.
	Changes []string `json:"changes,omitempty"`
	// Rollout is only in the reports of the commands that replace machines.
	Rollout *fleet.RolloutReport `json:"rollout,omitempty"`
}

type actionResult struct {
	// Target is an object or a file.
	Target string `json:"target"`
	Action string `json:"action"`
}

func (s *setResult) fail(err error) {
	s.Result, s.Reason = classify(err)
	s.Message = err.Error()
}

func (s setResult) moved() bool { return s.Result == outcomeDone || s.Result == outcomeRequested }

// overall sums up the sets of a command that has failed with err.
func overall(items []setResult, err error) (outcome, string) {
	result, reason := classify(err)
	// The gravest goes first: a script must not take a changed VM for a set that only needs more time.
	for _, grave := range []outcome{outcomeInterrupted, outcomeFailed, outcomeRefused, outcomeTimedOut} {
		if at := slices.IndexFunc(items, func(s setResult) bool { return s.Result == grave }); at >= 0 {
			result, reason = grave, items[at].Reason
			break
		}
	}
	switch {
	case slices.ContainsFunc(items, func(s setResult) bool { return s.Reason == reasonMachineReplaced }):
		return outcomeFailed, reasonMachineReplaced
	case result != outcomeInterrupted && slices.ContainsFunc(items, setResult.moved):
		return outcomePartial, reason
	}
	return result, reason
}

// conclude prints the report for a program, whether or not the command has failed, and gives err its exit code.
// It works out the report's result from err and the items, unless the command has set one.
func (r *changeRun) conclude(report runReport, err error) error {
	if _, usage := errors.AsType[usageError](err); usage {
		return err
	}
	switch {
	case report.Result != "":
	case err != nil:
		report.Result, report.Reason = overall(report.Items, err)
	default:
		report.Result, report.Reason = outcomeDone, reasonAsExpected
	}
	if report.DryRun, report.Items = r.dryRun.on(), append([]setResult{}, report.Items...); err != nil {
		report.Message = strings.TrimSpace(err.Error())
	}
	if r.format.Structured() {
		if printErr := output.Print(r.Out, r.format, report); printErr != nil {
			return errors.Join(err, printErr)
		}
	}
	if err == nil {
		return nil
	}
	return failure{err, report.Result.exitCode()}
}
