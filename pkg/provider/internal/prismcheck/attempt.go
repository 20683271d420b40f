package prismcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// The provider waits for as long before it believes that a request made no VM.
const (
	// lostAfter is for a request whose outcome is not known.
	lostAfter = 5 * time.Minute
	// deniedAfter is for one that was refused, or whose task failed.
	deniedAfter = 20 * time.Second
)

const taskTimeout = 5 * time.Minute

var errNotOurs = errors.New("the VM is not the one that was asked for")

// attempt is one request for the VM, and what came of it.
type attempt struct {
	api   prism.API
	token string
	spec  prism.VMSpec
	sent  time.Time

	accepted prism.Accepted
	err      error
	task     prism.Task

	// A search that has ended leaves vm or madeNothing, or with neither, doubt.
	searched    bool
	vm          *prism.VM
	madeNothing bool
}

func (a *attempt) failure() error {
	switch {
	case a.err != nil:
		return a.err
	case a.task.State == prism.TaskFailed:
		return errors.New("the task failed: " + a.task.Message)
	}
	return errors.New("the request was accepted, and no VM appeared")
}

func (a *attempt) wasRefused() bool {
	return statusOf(a.err) >= http.StatusBadRequest && statusOf(a.err) < http.StatusInternalServerError
}

// named is the UUID that Prism Central gave for the VM, if it gave one.
func (a *attempt) named() string { return cmp.Or(a.accepted.UUID, a.task.VM) }

// owns says whether a VM is this attempt's. It must have the name that was drawn at random for
// this run, and either Prism's word or the description must tie it to the request.
func (a *attempt) owns(vm prism.VM) bool {
	return vm.Name == a.spec.Name && (strings.EqualFold(vm.UUID, a.named()) || vm.Description == a.spec.Description)
}

func (t *trial) send(ctx context.Context, api prism.API, token string, spec prism.VMSpec) *attempt {
	spec.Description = "Made by capibridge-provider check-prism, and safe to delete. Request " + token + "."
	a := &attempt{api: api, token: token, spec: spec, sent: t.Clock.Now()}
	if a.err = ctx.Err(); a.err != nil {
		a.searched, a.madeNothing = true, true
		return a
	}
	t.attempts = append(t.attempts, a)
	// An interrupt must not lose the reply, which says what there is to delete.
	a.accepted, a.err = retry(ctx, t.check, func() (prism.Accepted, error) {
		return api.CreateVM(context.WithoutCancel(ctx), token, spec)
	}, prism.ErrThrottled)
	if prism.HadNoEffect(a.err) && !a.wasRefused() {
		a.searched, a.madeNothing = true, true
	}
	return a
}

// find learns what came of an attempt, unless the context ends first.
func (t *trial) find(ctx context.Context, a *attempt) {
	if a.searched {
		return
	}
	if a.err == nil {
		a.task, _ = t.await(ctx, a.api, a.accepted.Task) // A task that cannot be followed counts as running.
	}
	if t.repeatsEarlier(a) {
		a.searched, a.madeNothing = true, true
		return
	}
	failed, start, patience := a.wasRefused() || a.task.State == prism.TaskFailed, t.Clock.Now(), lostAfter
	if failed {
		patience = deniedAfter
	}
	var err error
	var deniedUntil time.Time
	t.poll(ctx, start.Add(patience), func() bool {
		if a.vm, err = t.look(ctx, a); a.vm == nil && err == nil {
			deniedUntil = t.Clock.Now()
		}
		return a.vm != nil
	})
	if a.vm == nil {
		a.searched = ctx.Err() == nil
		// An account that may not create a VM may well not list them either.
		a.madeNothing = a.searched && (failed && err == nil || isAny(a.err, prism.ErrForbidden, prism.ErrUnauthorized))
		return
	}
	a.searched = true
	if a.wasRefused() {
		t.settle(refusalMakesNothing, a.api.Version(), Broken, "a VM was made in spite of HTTP %d", statusOf(a.err))
	}
	if denied := deniedUntil.Sub(start); a.task.State == prism.TaskSucceeded && a.named() != "" && denied >= deniedAfter {
		t.settle(briefNotFound, a.api.Version(), Broken, "the new VM was denied for %s", denied.Round(time.Second))
	}
}

// repeatsEarlier says whether Prism Central answered with the task or the VM of an attempt that has its VM.
func (t *trial) repeatsEarlier(a *attempt) bool {
	return a.err == nil && slices.ContainsFunc(t.attempts, func(earlier *attempt) bool {
		return earlier.vm != nil && (earlier.accepted.Task == a.accepted.Task || strings.EqualFold(earlier.vm.UUID, a.named()))
	})
}

// look returns an attempt's VM, if Prism Central shows one that no other attempt has made.
func (t *trial) look(ctx context.Context, a *attempt) (*prism.VM, error) {
	if id := a.named(); id != "" {
		vm, err := t.read(ctx, a.api, a, id)
		if err == nil {
			return &vm, nil
		}
		if !isRefusal(err) && !errors.Is(err, errNotOurs) {
			return nil, err
		}
	}
	vms, err := t.list(ctx, a)
	for _, vm := range vms {
		if !slices.ContainsFunc(t.attempts, func(other *attempt) bool { return other.vm != nil && strings.EqualFold(other.vm.UUID, vm.UUID) }) {
			return &vm, nil
		}
	}
	return nil, err
}

// list returns the VMs with an attempt's name and description.
func (t *trial) list(ctx context.Context, a *attempt) ([]prism.VM, error) {
	vms, err := ask(ctx, t.check, func() ([]prism.VM, error) { return a.api.VMs(ctx, []prism.VMRef{{Name: a.spec.Name}}) })
	return slices.DeleteFunc(vms, func(vm prism.VM) bool { return vm.Name != a.spec.Name || vm.Description != a.spec.Description }), err
}

func (t *trial) read(ctx context.Context, api prism.API, a *attempt, uuid string) (prism.VM, error) {
	vm, err := ask(ctx, t.check, func() (prism.VM, error) { return api.VM(ctx, uuid) })
	if err == nil && !a.owns(vm) {
		return prism.VM{}, errNotOurs
	}
	return vm, err
}

// change is the only way to write to a VM that exists. It reads the VM first, and stops unless that is still the attempt's.
func (t *trial) change(ctx context.Context, api prism.API, a *attempt, write func(context.Context, prism.VM) (string, error)) error {
	_, err := retry(ctx, t.check, func() (prism.Task, error) {
		vm, err := t.read(ctx, api, a, a.vm.UUID)
		if err != nil {
			return prism.Task{}, err
		}
		id, err := write(ctx, vm)
		if err != nil {
			return prism.Task{}, err
		}
		task, err := t.await(ctx, api, id)
		switch {
		case task.Conflict:
			err = &prism.Error{Class: prism.ErrConflict, Message: task.Message}
		case task.State == prism.TaskFailed:
			err = errors.New("the task failed: " + task.Message)
		}
		return task, err
	}, prism.ErrThrottled, prism.ErrConflict)
	return err
}

// await returns a task once it has ended. Its errors are of no class, since they say nothing of the task's work.
func (t *trial) await(ctx context.Context, api prism.API, id string) (task prism.Task, err error) {
	t.poll(ctx, t.Clock.Now().Add(taskTimeout), func() bool {
		task, err = api.Task(ctx, id)
		return task.State != prism.TaskRunning || isAny(err, prism.ErrForbidden, prism.ErrUnauthorized)
	})
	t.permit(viewTask, api.Version(), err)
	switch {
	case err != nil:
		return task, fmt.Errorf("the task could not be followed: %s", err.Error())
	case task.State == prism.TaskRunning:
		return task, errors.New("the task has not ended")
	}
	return task, nil
}
