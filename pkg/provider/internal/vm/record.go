package vm

import (
	"context"
	"strings"
	"time"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/uuids"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

// Record is what must survive a restart, or a move to another management
// cluster. It has at most one of UUID and Intent.
type Record struct {
	// UUID is the VM's, once it exists. After that no VM is ever created.
	UUID string
	// Made means that the VM with that UUID was made for this machine, and not adopted.
	Made   bool
	Intent *Intent
}

// Intent is an attempt to create a VM, recorded before Prism hears of it. It is
// stored as JSON, which later versions must go on reading.
type Intent struct {
	API prism.Version `json:"api"`
	// Token makes the request idempotent, and marks the VM as this attempt's.
	Token string `json:"token"`
	// Name is the VM's, which tells an intent that was copied from another machine. It can be empty.
	Name string `json:"name,omitempty"`
	// Sent is about when the request was last sent.
	Sent    time.Time `json:"sent"`
	Element string    `json:"element"`
	// Task and VM come from Prism's reply.
	Task string `json:"task,omitempty"`
	VM   string `json:"vm,omitempty"`
	// Failure is Prism's word on why the attempt failed. What it left is to be removed.
	Failure string `json:"failure,omitempty"`
}

// Host is the machine's side of the work.
type Host interface {
	account.DownloadLog
	// Request gathers what a new VM is made from.
	Request(ctx context.Context) (Request, error)
	// Save stores the record. It must fail if the stored one has changed since it was read.
	Save(ctx context.Context, record Record) error
	// MayAdopt is asked before a VM that was found by its description is recorded.
	MayAdopt(ctx context.Context, uuid string) error
	// HasNode says whether a Node runs on a VM.
	HasNode(ctx context.Context, uuid string) (bool, error)
	// MayBeGone is asked before a VM that Prism denies is taken to be gone.
	MayBeGone(ctx context.Context, uuid string) error
	// MayDelete is asked just before each step of a deletion that writes to Prism.
	MayDelete(ctx context.Context, uuid string) error
	// Event tells the user of a step.
	Event(warning bool, reason, message string)
}

// Machine is one machine for the length of one reconcile.
type Machine struct {
	Record
	Origin
	// Name is the VM's name.
	Name string
	// Element is where the VM was last seen, if Seen is true, and otherwise where it should be.
	Element infrav1.NutanixResourceIdentifier
	Seen    bool
	Account *account.Account
	Host    Host
	Memory  *Memory
}

// Memory is what is kept of a machine between reconciles. Losing it costs only time.
type Memory struct {
	// searched means that Prism has no VM that was made for this machine, which has no record.
	searched bool
	// unsent means that every request under the current intent is known to have had no effect.
	unsent bool
	// refusal is Prism's reason for refusing the current intent's request.
	refusal string
	// cleared means that the current intent is known to have left nothing behind.
	cleared bool
	// deleting means that Delete has been called, and gone that it has finished.
	deleting, gone bool
	// foundOff means that the VM was not on when its deletion last read it.
	foundOff bool

	// task is a power-on, detach or delete of the VM target, under way unless taskKind is 0.
	task       string
	target     string
	taskMisses int
	taskKind   taskKind
	taskSince  time.Time

	// conflicts counts the tasks that have failed only because the VM had changed.
	conflicts int
	// contended means that Prism has refused a write because the VM was busy. waitingSince is when a deletion first gave way to another task.
	contended    bool
	waitingSince time.Time

	attribute attribute
	// fellBack means that the current intent uses v3 because v4 kept failing.
	fellBack bool

	// After a failure, nothing is tried until notBefore, and obstacle says why.
	failures  int
	notBefore time.Time
	obstacle  *Wait

	absence absence
	// lastName is the one that the VM was last seen under.
	lastName string
	// addresslessSince is when the VM was first seen on and without an address.
	addresslessSince time.Time
}

type taskKind int

const (
	powerTask taskKind = iota + 1
	detachTask
	deleteTask
)

// RetryNow ends any wait after a failure, because its cause may have been mended.
func (m *Memory) RetryNow() { m.notBefore = time.Time{} }

func (m *Machine) save(ctx context.Context, record Record) error {
	if err := m.Host.Save(ctx, record); err != nil {
		return err
	}
	m.Record = record
	return nil
}

// Failures are retried after this long, doubling each time.
const (
	firstRetry = 5 * time.Second
	lastRetry  = 5 * time.Minute
)

// fail reports a failure, and holds back the next try.
func (m *Machine) fail(reason, message string) error {
	wait := backoff(firstRetry, lastRetry, m.Memory.failures)
	m.Memory.failures++
	m.Memory.notBefore, m.Memory.obstacle = m.Account.Now().Add(wait), Waiting(reason, wait, "%s", message)
	return m.Memory.obstacle
}

// quietTries is how often a write is tried before a changing VM counts as a failure.
const quietTries = 10

// failed says whether a task has failed in a way that is worth reporting.
func (m *Machine) failed(task prism.Task) bool {
	if task.Conflict {
		m.Memory.conflicts++
		return m.Memory.conflicts >= quietTries
	}
	return task.State == prism.TaskFailed
}

// backingOff returns the last failure while it is too soon to try again.
func (m *Machine) backingOff() error {
	if left := m.Memory.notBefore.Sub(m.Account.Now()); left > 0 {
		return Waiting(m.Memory.obstacle.Reason, left, "%s", m.Memory.obstacle.Message)
	}
	return nil
}

// polling returns a Wait that ends with the current slot.
func (m *Machine) polling(reason string, slot time.Duration, message string) error {
	return Waiting(reason, m.Account.Slots.UntilNext(m.Account.Now(), slot), "%s", message)
}

func (m *Machine) slotSince(start time.Time) time.Duration {
	return m.Account.Slot(m.Account.Now().Sub(start))
}

func (m *Machine) startTask(kind taskKind, id, target string) {
	m.Memory.task, m.Memory.target, m.Memory.taskKind = id, target, kind
	m.Memory.taskSince, m.Memory.taskMisses = m.Account.Now(), 0
}

// ParseProviderID returns the VM's UUID, or "" if the ID does not hold one.
func ParseProviderID(id string) string {
	uuid, ok := strings.CutPrefix(strings.ToLower(id), infrav1.ProviderIDPrefix)
	if !ok || !uuids.Valid(uuid) {
		return ""
	}
	return uuid
}
