package command

import (
	"time"

	"github.com/spf13/cobra"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// direction is one of the three things that an admin can ask of the bridge.
type direction struct {
	command, done string
	// target is the API in control afterwards.
	target bridgev1.Authority
}

var (
	migrate  = direction{command: "migrate", done: "migrated", target: bridgev1.AuthorityClusterAPI}
	rollback = direction{command: "rollback", done: "rolled back", target: bridgev1.AuthorityMachineAPI}
	detach   = direction{command: "detach", done: "detached", target: bridgev1.AuthorityClusterAPI}
)

func (a *app) migrateCommand() *cobra.Command {
	cmd, _ := a.moveCommand(migrate, &cobra.Command{
		Short: "Hand sets over to Cluster API, with no VM touched",
		Long: `Hand sets over to Cluster API, with no VM or Node touched. The Machine API objects stay and are
kept in step, so 'oc scale machineset' and the autoscaler go on working.

Each set first gets the checks of 'oc capi plan'. After a failure no further set is started. At the
end, the VMs and Nodes are compared with how they were. The operator does the work, so interrupting
this command is harmless; run it again to go on watching.`,
		Example: `  # Move one set
  oc capi migrate worker

  # Move every set, three at a time
  oc capi migrate --all --max-concurrent 3

  # Move a worker Machine that has no set
  oc capi migrate machine/lab-x7k2p-special`,
	})
	return cmd
}

func (a *app) rollbackCommand() *cobra.Command {
	cmd, _ := a.moveCommand(rollback, &cobra.Command{
		Short: "Return sets to the Machine API, or cancel a migration",
		Long: `Return sets to the Machine API, together with the machines that Cluster API made, with no VM or
Node touched. It also cancels a migration that is waiting. A set can be migrated again afterwards.`,
		Example: `  # Return one set
  oc capi rollback worker

  # Return everything, as before an uninstall
  oc capi rollback --all`,
	})
	return cmd
}

func (a *app) detachCommand() *cobra.Command {
	cmd, m := a.moveCommand(detach, &cobra.Command{
		Short: "Leave migrated sets on Cluster API alone",
		Long: `Remove the Machine API objects of migrated sets, and keep their machines, with no VM or Node
touched. This cannot be rolled back. Afterwards, scale the MachineDeployment.

OpenShift's autoscaler cannot scale a MachineDeployment, so a set that it targets is refused.`,
		Example: `  # See what would be detached, then do it
  oc capi detach worker --dry-run
  oc capi detach worker`,
	})
	cmd.Flags().BoolVar(&m.force, "force", false, "Detach a set even though an autoscaler targets it")
	return cmd
}

func (a *app) moveCommand(to direction, cmd *cobra.Command) (*cobra.Command, *move) {
	m := &move{app: a, direction: to, selected: a.selectionFlags(cmd)}
	cmd.Use = to.command + " SET|machine/NAME ... | -l SELECTOR | --all"
	cmd.Flags().BoolVar(&m.dryRun, "dry-run", false, "Only check, and say what would happen")
	cmd.Flags().BoolVar(&m.wait, "wait", true, "Wait until each set is done; with false, only make the requests")
	cmd.Flags().DurationVar(&m.timeout, "timeout", 10*time.Minute, "How long to wait for each set; 0 is for ever")
	cmd.Flags().IntVar(&m.concurrent, "max-concurrent", 1, "How many sets move at a time")
	cmd.RunE = action(m.run)
	return cmd, m
}
