package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

const (
	creatingMessage = "Prism Central is creating the VM"
	// sentPrecision is how far Intent.Sent may lag, which spares a write for each throttled try.
	sentPrecision = 30 * time.Second
	// retryPowerOnPermission is long, because finding that the permission is still missing wastes a VM.
	retryPowerOnPermission = 24 * time.Hour
)

// Create takes the next step towards a running VM. It returns nil once the
// record holds the VM's UUID.
func (m *Machine) Create(ctx context.Context) error {
	switch {
	case m.UUID != "":
		return nil
	case m.Intent == nil || m.Memory.cleared:
		return m.begin(ctx)
	case m.Memory.unsent:
		return m.sendAgain(ctx)
	case m.Memory.taskKind == powerTask:
		return m.awaitPower(ctx)
	case m.Memory.taskKind == deleteTask || m.Memory.taskKind == detachTask:
		return m.discard(ctx, m.Memory.target)
	}
	if err := m.backingOff(); err != nil {
		return err
	}

	result, err := m.locate(ctx)
	switch {
	case err != nil:
		return err
	case result.vm != nil && running(*result.vm):
		return m.finish(ctx, *result.vm)
	case result.running():
		return m.polling(infrav1.VMCreatingReason, m.slotSince(m.Intent.Sent), creatingMessage)
	}
	if failure := failureOf(result); failure != "" && m.Intent.Failure == "" {
		if err := m.recordFailure(ctx, failure); err != nil {
			return err
		}
	}
	switch {
	case result.vm == nil:
		return m.notMade(ctx, result)
	case m.Intent.Failure != "":
		return m.discard(ctx, result.vm.UUID)
	case result.vm.State != prism.StateComplete:
		return m.polling(infrav1.VMCreatingReason, probeSlot, creatingMessage)
	}
	return m.powerOn(ctx, *result.vm)
}

func failureOf(result createResult) string {
	switch {
	case result.vm != nil && result.vm.State == prism.StateError:
		return cmp.Or(result.vm.Message, "the VM is in state ERROR")
	case result.task != nil && result.task.State == prism.TaskFailed:
		return cmp.Or(result.task.Message, "the task failed")
	}
	return ""
}

// recordFailure keeps Prism's message, since the VM that carries it is about to go.
func (m *Machine) recordFailure(ctx context.Context, message string) error {
	failed := *m.Intent
	failed.Failure = message
	return m.save(ctx, Record{Intent: &failed})
}

func (m *Machine) failureMessage() string {
	return "Prism Central failed to create the VM: " + m.Intent.Failure
}

func (m *Machine) plan(ctx context.Context) (prism.VMSpec, *resolver, error) {
	req, err := m.Host.Request(ctx)
	if err != nil {
		return prism.VMSpec{}, nil, err
	}
	r := &resolver{acct: m.Account, req: req, owner: m.Owner, downloads: m.Host}
	r.v4HasFailed = m.Intent != nil && m.Intent.API == prism.V4 && m.Memory.failures >= failuresBeforeV3
	spec, err := r.resolve(ctx)
	return spec, r, err
}

// begin starts an attempt. No earlier one has a VM.
func (m *Machine) begin(ctx context.Context) error {
	if err := m.backingOff(); err != nil {
		return err
	}
	spec, plan, err := m.plan(ctx)
	if err != nil {
		return err
	}
	intent, err := account.CallIn(ctx, m.Account, plan.api, func(api prism.API) (*Intent, error) {
		token, err := api.NewToken(ctx)
		return &Intent{API: api.Version(), Token: token, Name: m.Name, Sent: m.Account.Now(), Element: spec.Element}, err
	})
	if err != nil {
		return err
	}
	if err := m.save(ctx, Record{Intent: intent}); err != nil {
		return err
	}
	*m.Memory = Memory{unsent: true, failures: m.Memory.failures, fellBack: plan.v4HasFailed && plan.api == prism.V3}
	for _, warning := range plan.warnings {
		m.Host.Event(true, "VMDiffers", warning)
	}
	return m.send(ctx, spec)
}

// sendAgain repeats the intent's request under the same token.
func (m *Machine) sendAgain(ctx context.Context) error {
	if err := m.backingOff(); err != nil {
		return err
	}
	speaks, err := m.Account.Speaks(ctx, m.Intent.API)
	if err != nil {
		return err
	}
	if m.Memory.unsent && (!speaks || m.Memory.refusal != "") {
		m.Memory.cleared = true
		return m.begin(ctx)
	}
	spec, _, err := m.plan(ctx)
	if err != nil {
		return err
	}
	if now := m.Account.Now(); !m.Memory.unsent || now.Sub(m.Intent.Sent) > sentPrecision {
		again := *m.Intent
		again.Sent = now
		if err := m.save(ctx, Record{Intent: &again}); err != nil {
			return err
		}
	}
	return m.send(ctx, spec)
}

func (m *Machine) send(ctx context.Context, spec prism.VMSpec) error {
	spec.Description = m.description(m.Intent.Token)
	accepted, err := account.CallIn(ctx, m.Account, m.Intent.API, func(api prism.API) (prism.Accepted, error) {
		return api.CreateVM(ctx, m.Intent.Token, spec)
	})
	if !prism.HadNoEffect(err) {
		m.Memory.unsent, m.Memory.absence = false, absence{}
	}
	switch {
	case m.Memory.unsent && isRefusal(err):
		// Prism may count the token as spent, so the next try takes a new one.
		m.Memory.refusal = err.Error()
		m.Account.ReleaseGPUs(m.Owner)
		return m.fail(infrav1.InvalidSpecReason, "Prism Central refused the VM: "+err.Error())
	case isRefusal(err), !m.Memory.unsent && errors.Is(err, prism.ErrConflict):
		// This may only mean that the first request did arrive.
		m.Memory.refusal = err.Error()
		return m.polling(infrav1.VMCreatingReason, probeSlot, m.unansweredMessage())
	case err != nil:
		return err
	}

	sent := *m.Intent
	sent.Task, sent.VM = accepted.Task, strings.ToLower(accepted.UUID)
	m.Host.Event(false, infrav1.VMCreatingReason, fmt.Sprintf("Asked Prism Central to create VM %s (task %s)", m.Name, sent.Task))
	if err := m.save(ctx, Record{Intent: &sent}); err != nil {
		return err
	}
	return m.polling(infrav1.VMCreatingReason, m.slotSince(sent.Sent), creatingMessage)
}

// isRefusal covers "not found" too, which a create gets for something that it refers to.
func isRefusal(err error) bool {
	return errors.Is(err, prism.ErrInvalid) || errors.Is(err, prism.ErrNotFound)
}

func (m *Machine) unansweredMessage() string {
	message := "Prism Central has not confirmed the request to create the VM; making sure that there is none before asking again"
	if m.Memory.refusal != "" {
		message += ": " + m.Memory.refusal
	}
	return message
}

// notMade handles an intent that has no running task, and no VM in sight.
func (m *Machine) notMade(ctx context.Context, result createResult) error {
	// After a restore, the intent may be older than the one that made the VM.
	if err := m.recoverFrom(ctx, result.namesakes); err != nil || m.UUID != "" {
		return err
	}
	speaks, err := m.Account.Speaks(ctx, m.Intent.API)
	if err != nil {
		return err
	}
	unanswered := m.Intent.Task == "" && m.Intent.Failure == "" && m.Memory.refusal == ""
	if unanswered && speaks {
		// The token alone should make this safe. Looking first also covers a Prism that has forgotten it.
		if err := m.confirmAbsent(ctx, infrav1.VMCreatingReason, m.unansweredMessage()); err != nil {
			return err
		}
		return m.sendAgain(ctx)
	}

	reason, message := infrav1.VMCreatingReason, m.unansweredMessage()
	if m.Intent.Failure != "" {
		reason, message = infrav1.VMCreateFailedReason, m.failureMessage()
	}
	if err := m.confirmNothingMade(ctx, result, reason, message); err != nil {
		return err
	}
	return m.abandon(reason, message)
}

// abandon ends an attempt that has left nothing behind. The intent stays until the next replaces it.
func (m *Machine) abandon(reason, message string) error {
	m.Memory.cleared = true
	m.Account.ReleaseGPUs(m.Owner)
	return m.fail(reason, message)
}

// discard removes the VM of a failed attempt, unless a Node shows that the VM has run
// after all, as it may have if the intent was restored from a backup.
func (m *Machine) discard(ctx context.Context, uuid string) error {
	if m.Memory.taskKind == 0 {
		if ran, err := m.Host.HasNode(ctx, strings.ToLower(uuid)); err != nil {
			return err
		} else if ran {
			return m.settleOn(ctx, uuid)
		}
	}
	gone, err := m.destroy(ctx, uuid, nil)
	var wait *Wait
	switch {
	case gone:
		return m.abandon(infrav1.VMCreateFailedReason, m.failureMessage())
	case errors.Is(err, prism.ErrNotFound):
		return m.polling(infrav1.VMCreateFailedReason, probeSlot, m.failureMessage())
	case errors.As(err, &wait):
		return Waiting(infrav1.VMCreateFailedReason, wait.After, "%s", m.failureMessage())
	}
	return err
}

func (m *Machine) powerOn(ctx context.Context, vm prism.VM) error {
	api, err := m.Account.API(ctx)
	if err == nil && api.Version() == prism.V4 && vm.ETag == "" {
		vm, err = m.Account.ReadVM(ctx, vm.UUID)
	}
	if err != nil {
		return err
	}
	if running(vm) {
		return m.finish(ctx, vm)
	}
	if err := m.setProviderID(ctx, vm); err != nil {
		return err
	}
	var viaV3 bool
	task, err := account.Call(ctx, m.Account, func(api prism.API) (string, error) {
		viaV3 = api.Version() == prism.V3
		return api.PowerOn(ctx, vm)
	})
	if errors.Is(err, prism.ErrForbidden) && m.Intent.API == prism.V4 && viaV3 {
		// v3 needs no such permission for a VM that it creates itself.
		m.Account.AvoidV4(retryPowerOnPermission)
		if err := m.recordFailure(ctx, err.Error()); err != nil {
			return err
		}
		return m.discard(ctx, vm.UUID)
	}
	if errors.Is(err, prism.ErrInvalid) {
		return m.fail(infrav1.VMCreateFailedReason, "Prism Central failed to power on the VM: "+err.Error())
	}
	if err != nil {
		return err
	}
	m.startTask(powerTask, task, vm.UUID)
	return m.awaitPower(ctx)
}

// awaitPower watches the VM, which has to be polled for its address anyway. The task only tells of a failure.
func (m *Machine) awaitPower(ctx context.Context) error {
	slot := m.slotSince(m.Memory.taskSince)
	vm, err := m.Account.ListedVM(ctx, prism.VMRef{UUID: m.Memory.target, Name: m.Name}, slot)
	if err != nil {
		return err
	}
	if vm != nil && running(*vm) {
		return m.finish(ctx, *vm)
	}
	task, err := m.Account.Task(ctx, m.Memory.task, 4*slot)
	if err != nil && !errors.Is(err, prism.ErrNotFound) {
		return err
	}
	if err != nil || task.State != prism.TaskRunning {
		m.Memory.taskKind = 0
	}
	if m.failed(task) {
		return m.fail(infrav1.VMCreateFailedReason, "Prism Central failed to power on the VM: "+task.Message)
	}
	return m.polling(infrav1.VMCreatingReason, slot, creatingMessage)
}

func (m *Machine) finish(ctx context.Context, vm prism.VM) error {
	if m.Memory.fellBack {
		m.Account.PreferV3(m.Intent.Element)
	}
	if err := m.settleOn(ctx, vm.UUID); err != nil {
		return err
	}
	m.Host.Event(false, "VMCreated", fmt.Sprintf("Created VM %s with UUID %s", m.Name, m.UUID))
	return nil
}

// settleOn records the machine's VM, after which none is ever created.
func (m *Machine) settleOn(ctx context.Context, uuid string) error {
	if err := m.save(ctx, Record{UUID: strings.ToLower(uuid), Made: true}); err != nil {
		return err
	}
	*m.Memory = Memory{addresslessSince: m.Account.Now()}
	m.Account.ReleaseGPUs(m.Owner)
	return nil
}
