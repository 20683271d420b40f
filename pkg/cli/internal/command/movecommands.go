package command

import (
	"time"

	"github.com/spf13/cobra"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// direction is one of the four things that an admin can ask of the bridge.
type direction struct {
	// done and state complete "NAME ..." and "NAME is already ...".
	command, done, state string
	// takes is what the command works on.
	takes string
	// target is the API in control afterwards.
	target bridgev1.Authority
}

const setOrMachine = "Nutanix worker MachineSet or Machine"

var (
	migrate  = direction{"migrate", "migrated", "on ClusterAPI", setOrMachine, bridgev1.AuthorityClusterAPI}
	rollback = direction{"rollback", "rolled back", "on MachineAPI", setOrMachine, bridgev1.AuthorityMachineAPI}
	detach   = direction{"detach", "detached", "detached", setOrMachine, bridgev1.AuthorityClusterAPI}
	attach   = direction{"attach", "attached", "attached", "pool", bridgev1.AuthorityClusterAPI}
)

func (a *app) migrateCommand() *cobra.Command {
	cmd, _ := a.moveCommand(migrate, &cobra.Command{
		Short: "Hand sets over to Cluster API, with no VM touched",
		Long: `Hand sets over to Cluster API, with no VM or Node touched. The Machine API objects stay and are
kept in step, so 'oc scale machineset' and the autoscaler go on working.

Each set first gets the checks of 'oc capi plan'. After a failure no further set is started, unless
you give --keep-going. At the end, the VMs and Nodes are compared with how they were. The operator
does the work, so interrupting this command is harmless; run it again to go on watching.`,
		Example: `  # Move one set
  oc capi migrate worker

  # Move every set, three at a time
  oc capi migrate --all --max-concurrent 3

  # Move every set that can move, and list the others
  oc capi migrate --all --keep-going -o json | jq -r '.items[] | select(.result == "Refused") | .name'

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
touched. Afterwards, scale the MachineDeployment. 'oc capi attach' is the reverse.

The autoscaler, the Windows operator and remediation templates work only through the Machine API,
so a set that relies on one of them is refused without --force.`,
		Example: `  # See what would be detached, then do it
  oc capi detach worker --dry-run
  oc capi detach worker`,
	})
	cmd.Flags().BoolVar(&m.force, "force", false, "Detach a set even though it is autoscaled, runs Windows, or is remediated through a template")
	return cmd
}

func (a *app) attachCommand() *cobra.Command {
	cmd, _ := a.moveCommand(attach, &cobra.Command{
		Short: "Give pools a Machine API MachineSet, as the reverse of detach",
		Long: `Give a pool a Machine API MachineSet, and each of its machines a Machine API Machine, with no VM or
Node touched. It is then a migrated set: 'oc scale machineset' and the autoscaler work on it, and it
can be rolled back. Name a pool by its MachineDeployment.`,
		Example: `  # See what would be attached, then do it
  oc capi attach lab-x7k2p-gpu --dry-run
  oc capi attach lab-x7k2p-gpu

  # Attach every pool, as before an uninstall
  oc capi attach --all`,
	})
	cmd.Use, cmd.ValidArgsFunction = "attach POOL ... | -l SELECTOR | --all", a.completePools
	cmd.Flags().Lookup("all").Usage = "Every pool"
	return cmd
}

func (a *app) moveCommand(to direction, cmd *cobra.Command) (*cobra.Command, *move) {
	m := &move{changeRun: changeRun{app: a}, direction: to, selected: a.selectionFlags(cmd)}
	cmd.Use = to.command + " SET|machine/NAME ... | -l SELECTOR | --all"
	m.addFlags(cmd)
	cmd.Flags().BoolVar(&m.keepGoing, "keep-going", false, "Go on with the other sets after one is refused, fails or times out")
	cmd.Flags().BoolVar(&m.wait, "wait", true, "Wait until each set is done; with false, only make the requests")
	cmd.Flags().DurationVar(&m.timeout, "timeout", 10*time.Minute, "How long to wait for each set; 0 is for ever")
	cmd.Flags().IntVar(&m.concurrent, "max-concurrent", 1, "How many sets move at a time")
	cmd.RunE = action(m.run)
	return cmd, m
}
