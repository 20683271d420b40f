package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/installed"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/summary"
)

func (a *app) uninstallCommand() *cobra.Command {
	u := &uninstallation{changeRun: changeRun{app: a}}
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Give every machine back to the Machine API, and remove capibridge",
		Long: `Give every machine back to the Machine API, with no VM or Node touched, and remove capibridge.

It rolls back each set, has the operator remove what it installed, deletes the operator and its CRDs,
and checks that nothing is left. An operator that is part of OpenShift's payload stays, idle.

It is refused while there are pools, since the Machine API has no MachineSet to take their machines
with; 'oc capi attach --all' gives one to each whose strategy is OnDelete. Interrupting it is
harmless; run it again to go on.`,
		Example: `  # See what would be done, then do it
  oc capi uninstall --dry-run
  oc capi uninstall`,
		Args: cobra.NoArgs,
	}
	u.addFlags(cmd)
	cmd.Flags().DurationVar(&u.timeout, "timeout", 10*time.Minute, "How long to wait for each set, and for each later step; 0 is for ever")
	cmd.RunE = action(u.run)
	return cmd
}

// uninstallation is one run of uninstall. Each step starts from what the cluster has, so any run can follow any other.
type uninstallation struct {
	changeRun
	timeout time.Duration
	report  runReport

	client client.Client
	fleet  *fleet.Fleet
	// emptyHandovers have neither a subject nor a machine. The operator keeps them, in case a restore is under way.
	emptyHandovers []installed.Object
	// operatorNeeded is false once the operator has nothing left to remove, and is not running.
	operatorNeeded bool
	// crdsShared says that another Cluster API has come to rely on the CRDs.
	crdsShared bool
	operator   installed.Operator
}

func (u *uninstallation) run(ctx context.Context, _ []string) (err error) {
	if u.timeout < 0 {
		return usagef("--timeout must not be negative")
	}
	u.report.Command = "uninstall"
	if u.client, err = u.connect(); err == nil {
		err = u.check(ctx)
	}
	if err == nil {
		err = u.carryOut(ctx)
	}
	return u.conclude(u.report, err)
}

func (u *uninstallation) carryOut(ctx context.Context) error {
	for _, step := range []func(context.Context) error{u.rollBack, u.removeComponents, u.stopOperator, u.deleteCRDs, u.deleteOperator, u.verify} {
		err := step(ctx)
		if err == nil {
			continue
		}
		u.report.Result, u.report.Reason = overall(u.report.Items, err)
		// Nearly every step follows a change, so a timeout stays one: it tells a script to try again.
		switch result, _ := classify(err); {
		case u.report.Reason == reasonMachineReplaced:
		case result == outcomeTimedOut || result == outcomeInterrupted:
			u.report.Result = result
		case len(u.report.Actions) > 0:
			u.report.Result = outcomePartial
		}
		if u.dryRun.on() {
			return err
		}
		return errors.Join(err, errors.New("capibridge is not uninstalled yet; run 'oc capi uninstall' again to go on"))
	}
	return nil
}

// check returns every reason to change nothing.
func (u *uninstallation) check(ctx context.Context) error {
	snap, err := fleet.ReadSnapshot(ctx, u.client, u.clock.Now)
	if err != nil {
		return err
	}
	components, err := installed.Components(ctx, u.client)
	if err != nil {
		return err
	}
	crds, err := installed.CRDs(ctx, u.client)
	if err != nil {
		return err
	}
	if u.operator, err = installed.ReadOperator(ctx, u.client); err != nil {
		return err
	}

	var refusals []error
	u.fleet, u.operatorNeeded = snap.Fleet, len(components) > 0 || snap.Components.Operator == nil
	if u.operatorNeeded {
		refusals = append(refusals, u.requireOperator(ctx, u.client))
	} else {
		u.notef("note: %s, and has left nothing that only it can remove", snap.Components.Operator.Summary())
	}
	// Where the CRDs are someone else's, so are the pools.
	if pools := snap.Pools(); len(pools) > 0 && len(crds)+len(components) > 0 {
		refusals = append(refusals, u.refusePools(pools))
	}
	for _, s := range u.fleet.WithoutObject() {
		switch {
		case s.Stranded() && snap.HasMachines(s):
			refusals = append(refusals, u.refuse(s.Kind, s.Name, refusal(reasonSetMissing, u.fleet.NotFound(s))))
		case s.Handover != nil && (s.Stranded() || s.Standalone() && s.Deployment == nil):
			handover := installed.Object{ObjectMeta: s.Handover.ObjectMeta}
			handover.SetGroupVersionKind(bridgev1.GroupVersion.WithKind("Handover"))
			u.emptyHandovers = append(u.emptyHandovers, handover)
		}
	}
	for _, s := range slices.Concat(u.fleet.Movable(), u.fleet.WithoutObject()) {
		if s.Phase() == bridgev1.PhaseDetaching {
			refusals = append(refusals, u.refuse(s.Kind, s.Name, fmt.Errorf("%s: %w", s, errDetached)))
		}
	}
	return errors.Join(refusals...)
}

// refuse records an obstacle in the report, and returns it.
func (u *uninstallation) refuse(kind, name string, err error) error {
	item := setResult{Kind: kind, Name: name}
	item.fail(err)
	u.report.Items = append(u.report.Items, item)
	return err
}

func (u *uninstallation) refusePools(pools []fleet.Pool) error {
	var lines []string
	for _, pool := range pools {
		advice := "move its work elsewhere, and delete it"
		if pool.Kind == fleet.DeploymentKind {
			advice = fmt.Sprintf("run 'oc capi attach %s'", pool.Name)
		}
		line := fmt.Errorf("%s.%s/%s: %s", strings.ToLower(pool.Kind), clusterv1.GroupVersion.Group, pool.Name, advice)
		lines = append(lines, u.refuse(pool.Kind, pool.Name, refusal(reasonStandalone, line)).Error())
	}
	return refusal(reasonStandalone, fmt.Errorf("nothing would look after these machines, which are on Cluster API alone; "+
		"'oc capi attach --all' gives each pool a MachineSet to return to, with no VM touched:\n%s", output.Indent(strings.Join(lines, "\n"), "  ")))
}

func (u *uninstallation) rollBack(ctx context.Context) error {
	if err := u.deleteAll(ctx, u.emptyHandovers); err != nil {
		return err
	}
	m := &move{changeRun: u.changeRun, client: u.client, direction: rollback, wait: true, timeout: u.timeout, concurrent: 1}
	var tasks []*task
	for _, s := range u.fleet.Movable() {
		if s.Handover != nil && !m.atTarget(s) {
			tasks = append(tasks, m.newTask(s))
		}
	}
	err := m.carryOut(ctx, tasks)
	u.report.Items = results(tasks)
	return err
}

// removeComponents leaves the work to the operator, which checks again that Cluster API has no machine.
func (u *uninstallation) removeComponents(ctx context.Context) error {
	config, err := fleet.ReadConfig(ctx, u.client)
	if config == nil {
		return err
	}
	conflict := meta.FindStatusCondition(config.Status.Conditions, bridgev1.ConflictingCondition)
	u.crdsShared = conflict != nil && conflict.Status == metav1.ConditionTrue && conflict.Reason != "InstalledTwice"
	if before := config.DeepCopy(); config.Spec.ManagementState != bridgev1.Removed {
		config.Spec.ManagementState = bridgev1.Removed
		if err := u.dryRun.write(u.client, func(w client.Writer) error { return w.Patch(ctx, config, client.MergeFrom(before)) }); err != nil {
			return fmt.Errorf("setting managementState to Removed: %w", err)
		}
		u.did("capibridge/cluster", "set to Removed", ", which removes Cluster API core, the provider and the admission policies")
	}
	if u.dryRun.on() || !u.operatorNeeded {
		return nil
	}
	return u.waiter("capibridge/cluster", &outageWatch{app: u.app, client: u.client, operatorOnly: true}).until(ctx, func() (string, error) {
		config, err := fleet.ReadConfig(ctx, u.client)
		if err != nil {
			return retryUnlessDenied(err)
		}
		return removalProgress(config)
	})
}

func removalProgress(config *bridgev1.CAPIBridge) (waiting string, err error) {
	if config == nil || config.Spec.ManagementState != bridgev1.Removed {
		return "", coded(outcomeFailed, reasonOverruled, errors.New("someone else changed or deleted capibridge/cluster; if that is a GitOps tool, take capibridge out of it first"))
	}
	switch progressing := meta.FindStatusCondition(config.Status.Conditions, bridgev1.ProgressingCondition); {
	case progressing == nil || progressing.ObservedGeneration < config.Generation:
		return "waiting for the operator", nil
	case progressing.Status == metav1.ConditionTrue:
		return progressing.Reason + ": " + progressing.Message, nil
	}
	return "", nil
}

// stopOperator goes by what the cluster has, and not by the operator's word, since nothing would finish the removal afterwards.
func (u *uninstallation) stopOperator(ctx context.Context) error {
	if !u.dryRun.on() {
		if err := u.checkComponentsAreGone(ctx); err != nil {
			return err
		}
	}
	// OLM v1 uninstalls with a service account in the operator's namespace, so it must finish first.
	if err := u.deleteAll(ctx, u.operator.OLM); err != nil {
		return err
	}
	if err := u.deleteAll(ctx, u.operator.Deployments); err != nil || u.dryRun.on() || u.operator.Payload {
		return err
	}
	// While it runs, it would make its CAPIBridge and its ClusterOperator again.
	return u.waitUntilGone(ctx, func() ([]installed.Object, error) { return installed.OperatorPods(ctx, u.client) })
}

func (u *uninstallation) checkComponentsAreGone(ctx context.Context) error {
	left, err := installed.Components(ctx, u.client)
	if err != nil || len(left) == 0 {
		return err
	}
	return fmt.Errorf("the operator has not removed %s; if that lasts, set managementState to Managed in capibridge/cluster, "+
		"and let it become Available, which has it take stock", summary.Join(installed.Titles(left), ", "))
}

// deleteCRDs keeps each CRD that has objects. The operator has deleted its own by now, so those are a user's.
func (u *uninstallation) deleteCRDs(ctx context.Context) error {
	crds, err := installed.CRDs(ctx, u.client)
	if err != nil || len(crds) == 0 {
		return err
	}
	if u.crdsShared {
		u.notef("note: the CRDs are kept, for the other Cluster API on this cluster")
		return nil
	}
	var unused []installed.Object
	for _, crd := range crds {
		switch objects, err := crd.Objects(ctx, u.client); {
		case err != nil:
			return err
		case u.dryRun.on() && len(objects) > 0:
			u.did(installed.Title(crd.Object), "deleted", ", unless it still has objects by then")
		case len(objects) > 0:
			u.notef("warning: %s is kept for %s; delete those and run this again to remove it",
				installed.Title(crd.Object), summary.Join(installed.Titles(objects), ", "))
		default:
			unused = append(unused, crd.Object)
		}
	}
	return u.deleteAll(ctx, unused)
}

func (u *uninstallation) deleteOperator(ctx context.Context) error {
	return u.deleteAll(ctx, u.operator.Rest)
}

func (u *uninstallation) verify(ctx context.Context) error {
	if u.dryRun.on() {
		return nil
	}
	operator, err := installed.ReadOperator(ctx, u.client)
	if err != nil {
		return err
	}
	if back := slices.Concat(operator.OLM, operator.Deployments, operator.Rest); len(back) > 0 {
		return fmt.Errorf("something has put back %s; if that is a GitOps tool, take capibridge out of it first", summary.Join(installed.Titles(back), ", "))
	}
	if err := u.checkComponentsAreGone(ctx); err != nil {
		return err
	}
	u.sayf("capibridge is uninstalled, and controls no machine.")
	if operator.Payload {
		u.sayf("Its operator is part of OpenShift, and stays, idle. To use it again, set managementState to Managed in capibridge/cluster.")
	}
	return nil
}

// deleteAll deletes in order, and returns once every object is gone.
func (u *uninstallation) deleteAll(ctx context.Context, objects []installed.Object) error {
	for _, object := range objects {
		if err := u.delete(ctx, object); err != nil {
			return fmt.Errorf("deleting %s: %w", installed.Title(object), err)
		}
		u.did(installed.Title(object), "deleted", "")
	}
	if u.dryRun.on() {
		return nil
	}
	return u.waitUntilGone(ctx, func() ([]installed.Object, error) { return installed.Existing(ctx, u.client, objects) })
}

// delete tries for some seconds, as an API server enforces a deleted admission policy for a little longer.
// A dry run does not ask, since those policies refuse until the steps before have removed them.
func (u *uninstallation) delete(ctx context.Context, object installed.Object) error {
	const attempts = 40
	for attempt := 1; !u.dryRun.on(); attempt++ {
		err := u.client.Delete(ctx, object.DeepCopy(), client.PropagationPolicy(metav1.DeletePropagationBackground))
		switch {
		case err == nil || fleet.Absent(err):
			return nil
		case !sleep(ctx, u.interval):
			return errInterrupted
		case attempt == attempts:
			return err
		}
	}
	return nil
}

func (u *uninstallation) waitUntilGone(ctx context.Context, read func() ([]installed.Object, error)) error {
	return u.waiter("waiting to go", nil).until(ctx, func() (string, error) {
		left, err := read()
		if err != nil {
			return retryUnlessDenied(err)
		}
		return summary.Join(installed.Titles(left), ", "), nil
	})
}

func (u *uninstallation) waiter(subject string, outages *outageWatch) waiter {
	return waiter{app: u.app, subject: subject, timeout: u.timeout, deadline: deadlineAfter(u.timeout), outages: outages}
}

func (u *uninstallation) did(target, action, detail string) {
	u.report.Actions = append(u.report.Actions, actionResult{target, action})
	u.didf("%s %s%s", target, action, detail)
}
