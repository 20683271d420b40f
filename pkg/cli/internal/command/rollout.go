package command

import (
	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

func (a *app) rolloutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "Replace the machines of a set or pool, a few at a time",
		Long: `Replace the machines that differ from the template of a migrated set or a pool, a few at a time.
By default each old machine is drained only once its replacement is Ready.

Name a set, a pool's MachineDeployment, or a pool that has one in each failure domain.`,
		Example: `  # Edit a set, see what a rollout would do, and do it
  oc edit machineset.machine.openshift.io/worker -n openshift-machine-api
  oc capi rollout start worker --dry-run
  oc capi rollout start worker`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("name one of start, status, pause, resume, undo, cancel")
		},
	}
	cmd.AddCommand(
		a.rolloutStartCommand(), a.rolloutStatusCommand(), a.rolloutPauseCommand(),
		a.rolloutResumeCommand(), a.rolloutUndoCommand(), a.rolloutCancelCommand(),
	)
	return cmd
}

func (a *app) rolloutStartCommand() *cobra.Command {
	cmd, r := a.rolloutSubcommand("start", &cobra.Command{
		Short: "Replace the machines that differ from the template",
		Long: `Replace the machines that differ from the template, and wait until that is done. A template that
fails its checks is refused before any machine is made.

The operator does the work, so interrupting this command is harmless. Running it again joins the
rollout that is under way, and gives it the budgets that you name.`,
		Example: `  # See which machines would be replaced, and what differs on each
  oc capi rollout start worker --dry-run

  # Replace a quarter of them at a time
  oc capi rollout start worker --max-surge 25%

  # With no GPU to spare, take each machine away before its replacement is made
  oc capi rollout start gpu --max-surge 0 --max-unavailable 1

  # Replace every machine, as after a change of Node labels or taints
  oc capi rollout start worker --all-machines`,
	})
	r.steps = []rolloutStep{r.inspect, r.start}
	r.addFlags(cmd)
	r.addWaitFlags(cmd, true)
	r.pace.add(cmd)
	cmd.Flags().BoolVar(&r.allMachines, "all-machines", false, "Also replace the machines that match the template")
	return cmd
}

func (a *app) rolloutStatusCommand() *cobra.Command {
	cmd, r := a.rolloutSubcommand("status", &cobra.Command{
		Short: "Follow a rollout until it ends",
		Long:  `Follow a rollout until it is complete. The exit code is 1 if it stalls or is cancelled, and 0 if none is under way.`,
		Example: `  # Wait for the end, for at most an hour
  oc capi rollout status worker --timeout 1h

  # Look once
  oc capi rollout status worker --wait=false -o json`,
	})
	r.steps = []rolloutStep{r.status}
	r.format = output.Flag(cmd, "", output.JSON, output.YAML)
	r.addWaitFlags(cmd, true)
	return cmd
}

func (a *app) rolloutPauseCommand() *cobra.Command {
	cmd, r := a.rolloutSubcommand("pause", &cobra.Command{
		Short: "Keep a rollout from taking its next step",
		Long:  `Keep a rollout from taking its next step. A drain that has begun goes on, and the set still scales.`,
		Example: `  # Look at the first new machine before the others follow
  oc capi rollout pause worker`,
	})
	r.steps, r.needsNoOperator = []rolloutStep{r.pause}, true
	r.addFlags(cmd)
	return cmd
}

func (a *app) rolloutResumeCommand() *cobra.Command {
	cmd, r := a.rolloutSubcommand("resume", &cobra.Command{
		Short: "Let a paused rollout go on",
		Example: `  # Go on, and wait for the end
  oc capi rollout resume worker --wait`,
	})
	r.steps = []rolloutStep{r.resume}
	r.addFlags(cmd)
	r.addWaitFlags(cmd, false)
	return cmd
}

func (a *app) rolloutUndoCommand() *cobra.Command {
	cmd, r := a.rolloutSubcommand("undo", &cobra.Command{
		Short: "Go back to the previous template",
		Long: `Put the previous template back, in the MachineSet or the pool, replace the machines that differ
from it, and wait until that is done. A rollout that is only replacing current machines is stopped.

If Git holds the template, revert it there too, or the next sync brings the change back.`,
		Example: `  # See what would change back, then do it
  oc capi rollout undo worker --dry-run
  oc capi rollout undo worker`,
	})
	r.steps = []rolloutStep{r.restore, r.start}
	r.addFlags(cmd)
	r.addWaitFlags(cmd, true)
	r.pace.add(cmd)
	return cmd
}

func (a *app) rolloutCancelCommand() *cobra.Command {
	cmd, r := a.rolloutSubcommand("cancel", &cobra.Command{
		Short: "End a rollout, and keep the template",
		Long: `End a rollout where it is. The template stays, and so do the machines that were replaced.
The operator removes the machines that the set has beyond its replicas, newest first.`,
		Example: `  # Leave the remaining machines as they are
  oc capi rollout cancel worker`,
	})
	r.steps, r.needsNoOperator = []rolloutStep{r.cancel}, true
	r.addFlags(cmd)
	return cmd
}

func (a *app) rolloutSubcommand(verb string, cmd *cobra.Command) (*cobra.Command, *rolloutRun) {
	r := &rolloutRun{changeRun: changeRun{app: a}, verb: verb}
	cmd.Use, cmd.RunE = verb+" SET", action(r.run)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usagef("name one set or pool")
		}
		return nil
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(given) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.complete(cmd, given, prefix, (*fleet.Fleet).Rollable)
	}
	return cmd, r
}

func (r *rolloutRun) addWaitFlags(cmd *cobra.Command, wait bool) {
	cmd.Flags().BoolVar(&r.wait, "wait", wait, "Wait until the rollout is complete, or stalls")
	cmd.Flags().DurationVar(&r.timeout, "timeout", 0, "How long to wait; 0 is for ever. The rollout goes on afterwards")
}
