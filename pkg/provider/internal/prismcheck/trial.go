package prismcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// emptyIgnition is user data of the kind that a worker gets, and configures nothing.
const emptyIgnition = `{"ignition":{"version":"3.2.0"}}`

// trial is the life of the check's one VM. Nothing else in the package can write to Prism Central.
type trial struct {
	*check
	// apis are in the order in which the provider would try them.
	apis     []prism.API
	element  prism.Cluster
	spec     prism.VMSpec
	attempts []*attempt
}

func (c *check) newTrial(ctx context.Context, apis []prism.API) (*trial, error) {
	element, err := choose("--element", "connected Prism Elements", c.Element, c.elements(), func(e prism.Cluster) (string, string) { return e.UUID, e.Name })
	if err != nil {
		return nil, err
	}
	t := &trial{check: c, apis: slices.Clone(apis), element: element}
	if !slices.ContainsFunc(c.clusters, prism.Cluster.PredatesV4) && !element.WantsCloudConfig() {
		slices.Reverse(t.apis)
	}
	// With no NIC and a blank disk, it can affect nothing when it is on.
	t.spec = prism.VMSpec{
		Name: newName(), Element: element.UUID, Sockets: 1, CoresPerSocket: 1, MemoryMiB: 512,
		Disks: []prism.Disk{{Bus: "SCSI", SizeMiB: 1024}}, UserData: []byte(emptyIgnition),
	}
	if c.Project == "" {
		return t, nil
	}
	projects, err := ask(ctx, c, func() ([]prism.Project, error) { return apis[0].Projects(ctx) })
	if err != nil {
		return nil, fmt.Errorf("--project: %w", err)
	}
	project, err := choose("--project", "projects", c.Project, projects, func(p prism.Project) (string, string) { return p.UUID, p.Name })
	t.spec.Project = project.UUID
	return t, err
}

// choose returns the one entity with a name or UUID, or with none given, the only one.
func choose[T any](flag, kind, given string, all []T, identify func(T) (id, name string)) (T, error) {
	var matches []T
	var known []string
	for _, entity := range all {
		id, name := identify(entity)
		if given == "" || given == name || strings.EqualFold(given, id) {
			matches = append(matches, entity)
		}
		known = append(known, fmt.Sprintf("%q (%s)", name, printable(id)))
	}
	if len(matches) != 1 {
		return *new(T), fmt.Errorf("%s: give the name or UUID of one of the %d %s that the account can see: %s", flag, len(all), kind, strings.Join(known, ", "))
	}
	return matches[0], nil
}

func (t *trial) run(ctx context.Context) {
	fmt.Fprintf(t.Progress, "Making the VM %s, which will be deleted again.\n", t.spec.Name)
	defer t.cleanUp(context.WithoutCancel(ctx))

	first, err := t.makeVM(ctx)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		t.unfinished = append(t.unfinished, "The VM could not be made: "+t.clean(err.Error()))
		return
	}
	t.madeThrough = first.api.Version()
	for _, step := range []func(context.Context, *attempt){t.checkCreate, t.checkListed, t.checkRepeat, t.checkTaskBatch, t.checkAttribute, t.checkPowerOn} {
		if ctx.Err() == nil {
			step(ctx, first)
		}
	}
}

// makeVM returns the attempt that made a VM. It changes API after a denial, as the provider does.
func (t *trial) makeVM(ctx context.Context) (a *attempt, err error) {
	for _, api := range t.apis {
		if a, err = t.tryIgnition(ctx, api); !errors.Is(err, prism.ErrForbidden) {
			break
		}
	}
	return a, err
}

// try sends a create under a new token. It fails unless that makes a VM.
func (t *trial) try(ctx context.Context, api prism.API, spec prism.VMSpec) (*attempt, error) {
	token, err := ask(ctx, t.check, func() (string, error) { return api.NewToken(ctx) })
	if err != nil {
		t.settleByError(reservedUUID, api.Version(), err)
		return nil, err
	}
	a := t.send(ctx, api, token, spec)
	t.permit(forAPI(api.Version(), createVMV3, createVMV4), api.Version(), a.err)
	if api.Version() == v3 && errors.Is(a.err, prism.ErrInvalid) && strings.Contains(a.err.Error(), "metadata.uuid") {
		t.settle(reservedUUID, v3, Broken, "%v", a.err)
	}
	if t.find(ctx, a); a.vm == nil {
		return a, a.failure()
	}
	return a, nil
}

// tryIgnition tells a refusal of the user data from any other, by asking for the same VM without it.
func (t *trial) tryIgnition(ctx context.Context, api prism.API) (*attempt, error) {
	a, err := t.try(ctx, api, t.spec)
	if err == nil {
		if a.task.State == prism.TaskSucceeded {
			t.settle(ignition, api.Version(), Holds, "AOS %s accepts it", t.element.Version)
		}
		return a, nil
	}
	rejected := a != nil && a.madeNothing && (errors.Is(a.err, prism.ErrInvalid) || a.task.State == prism.TaskFailed)
	if !rejected {
		return a, err
	}
	bare := t.spec
	bare.UserData = nil
	second, again := t.try(ctx, api, bare)
	if again == nil {
		expected := api.Version() == v4 && t.element.WantsCloudConfig()
		t.settle(ignition, api.Version(), holdsIf(expected), "AOS %s makes the VM only without it: %v", t.element.Version, err)
	}
	return second, again
}

func (t *trial) checkCreate(_ context.Context, a *attempt) {
	if a.api.Version() == v3 {
		t.settle(reservedUUID, v3, holdsIf(strings.EqualFold(a.vm.UUID, a.token)), "for a VM")
		return
	}
	t.settle(createdOff, v4, holdsIf(a.vm.PowerState != prism.PoweredOn), "")
	if a.task.State == prism.TaskSucceeded {
		t.settle(taskNamesVM, v4, holdsIf(strings.EqualFold(a.task.VM, a.vm.UUID)), "")
	}
}

// checkListed looks for the VM as the provider does after a lost reply, and then lets filters look for it.
func (t *trial) checkListed(ctx context.Context, a *attempt) {
	var err error
	listed := t.poll(ctx, a.sent.Add(lostAfter), func() bool {
		var vms []prism.VM
		vms, err = t.list(ctx, a)
		return len(vms) > 0
	})
	switch {
	case listed:
		t.settle(listedInTime, a.api.Version(), Holds, "it took at most %s", t.Clock.Since(a.sent).Round(time.Second))
		d := t.dialect(a.api.Version())
		d.sample = a.vm
		t.checkFilters(ctx, d)
	case err != nil:
		t.settleByError(listedInTime, a.api.Version(), err)
	case ctx.Err() == nil:
		t.settle(listedInTime, a.api.Version(), Broken, "no list showed its name and description in %s", lostAfter)
	}
}

func (t *trial) checkRepeat(ctx context.Context, first *attempt) {
	version := first.api.Version()
	// The provider repeats no sooner, and Prism Central must remember for that long.
	if !t.sleep(ctx, deniedAfter-t.Clock.Since(first.sent)) {
		return
	}
	again := t.send(ctx, first.api, first.token, first.spec)
	t.find(ctx, again)
	switch {
	case again.vm != nil:
		t.settle(repeat, version, Broken, "the repeat made a second VM")
	case !again.madeNothing, isAny(again.err, prism.ErrThrottled, prism.ErrUnavailable, prism.ErrUnauthorized, prism.ErrForbidden):
		t.settle(repeat, version, NotChecked, "%v", again.failure())
	case again.err != nil:
		t.settle(repeat, version, Holds, "the repeat was refused with HTTP %d", statusOf(again.err))
	case again.accepted.Task == first.accepted.Task:
		t.settle(repeat, version, Holds, "the repeat got the first task")
	default:
		t.settle(repeat, version, Holds, "the repeat got a task that made nothing")
	}
}

func (t *trial) checkTaskBatch(ctx context.Context, a *attempt) {
	service, _, isV4 := strings.Cut(a.accepted.Task, ":")
	if !isV4 {
		return
	}
	var ids []string
	for range prism.BatchSize - 1 {
		ids = append(ids, service+":"+uuid.NewString())
	}
	tasks, err := ask(ctx, t.check, func() ([]prism.Task, error) { return a.api.Tasks(ctx, append(ids, a.accepted.Task)) })
	if err != nil {
		t.settleByError(longFilter, v4, err)
	} else if !slices.ContainsFunc(tasks, func(task prism.Task) bool { return task.ID == a.accepted.Task }) {
		t.settle(longFilter, v4, Broken, "the filter did not find a task that it matches")
	}
}

func (t *trial) checkAttribute(ctx context.Context, a *attempt) {
	if a.api.Version() != v4 {
		return
	}
	err := t.change(ctx, a.api, a, a.api.SetProviderID)
	if errors.Is(err, prism.ErrNotServed) && statusOf(err) == 0 {
		t.settle(attribute, v4, NotChecked, "vmm v4.2 is not served")
		t.note(setAttribute.name, v4, NotChecked, "vmm v4.2 is not served")
		return
	}
	if t.permit(setAttribute, v4, err); err != nil {
		t.settleByError(attribute, v4, err)
		return
	}
	vm, err := t.read(ctx, a.api, a, a.vm.UUID)
	if err != nil {
		t.settle(attribute, v4, NotChecked, "%v", err)
		return
	}
	t.settle(attribute, v4, holdsIf(strings.EqualFold(vm.ProviderID, vm.UUID)), "")
}

// checkPowerOn has nothing to do on v3, where the create does it.
func (t *trial) checkPowerOn(ctx context.Context, a *attempt) {
	if a.api.Version() == v4 && a.vm.PowerState != prism.PoweredOn {
		t.permit(powerOn, v4, t.change(ctx, a.api, a, a.api.PowerOn))
	}
}
