package command

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// The exit codes, which scripts rely on.
const (
	exitDone     = 0
	exitFailed   = 1
	exitUsage    = 2
	exitTimedOut = 3
	exitPartial  = 4
	// exitInterrupted is what a shell reports for a program that Ctrl-C has ended.
	exitInterrupted = 130
)

// outcome is what became of one set, or of a whole command.
type outcome string

const (
	outcomeDone        outcome = "Done"
	outcomeRequested   outcome = "Requested"
	outcomeUnchanged   outcome = "Unchanged"
	outcomeSkipped     outcome = "Skipped"
	outcomeRefused     outcome = "Refused"
	outcomeFailed      outcome = "Failed"
	outcomeTimedOut    outcome = "TimedOut"
	outcomeInterrupted outcome = "Interrupted"
	outcomeNotStarted  outcome = "NotStarted"
	// outcomePartial is only of a whole command.
	outcomePartial outcome = "Partial"
)

func (o outcome) exitCode() int {
	switch o {
	case outcomeDone, outcomeRequested, outcomeUnchanged, outcomeSkipped:
		return exitDone
	case outcomeTimedOut:
		return exitTimedOut
	case outcomePartial:
		return exitPartial
	case outcomeInterrupted:
		return exitInterrupted
	}
	return exitFailed
}

// The reason codes, which scripts rely on. An outage has its own.
const (
	reasonAsExpected      = bridgev1.AsExpectedReason
	reasonNotWaitedFor    = "NotWaitedFor"
	reasonAlreadyDone     = "AlreadyDone"
	reasonNotFound        = "NotFound"
	reasonUnsupported     = "Unsupported"
	reasonStandalone      = "Standalone"
	reasonNotMigrated     = "NotMigrated"
	reasonDetaching       = "Detaching"
	reasonSetMissing      = bridgev1.MachineSetMissingReason
	reasonBlocked         = bridgev1.BlockedReason
	reasonNeedsForce      = bridgev1.NeedsForceReason
	reasonDenied          = "Denied"
	reasonNotInstalled    = "NotInstalled"
	reasonChecksPending   = bridgev1.ChecksPendingReason
	reasonWithdrawn       = "Withdrawn"
	reasonInProgress      = "InProgress"
	reasonOverruled       = "Overruled"
	reasonDeleted         = "Deleted"
	reasonMachineReplaced = "MachineReplaced"
	reasonError           = "Error"
	reasonInterrupted     = "Interrupted"
	reasonEarlierFailure  = "EarlierFailure"
)

// codedError is an error with the outcome and the reason that a script gets for it.
type codedError struct {
	outcome outcome
	reason  string
	error
}

func (e *codedError) Unwrap() error { return e.error }

func coded(o outcome, reason string, err error) error { return &codedError{o, reason, err} }

func refusal(reason string, err error) error { return coded(outcomeRefused, reason, err) }

var (
	errTimedOut    = coded(outcomeTimedOut, reasonInProgress, errors.New("timed out"))
	errInterrupted = coded(outcomeInterrupted, reasonInterrupted, errors.New("interrupted"))
)

// classify goes by the outermost code of an error, or by the first if several are joined.
func classify(err error) (outcome, string) {
	if e, ok := errors.AsType[*codedError](err); ok {
		return e.outcome, e.reason
	}
	if outage, ok := errors.AsType[*fleet.Outage](err); ok {
		return outcomeRefused, outage.Reason()
	}
	switch {
	case err == nil:
		return outcomeDone, reasonAsExpected
	case errors.Is(err, context.Canceled):
		return outcomeInterrupted, reasonInterrupted
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsInvalid(err):
		return outcomeRefused, reasonDenied
	}
	return outcomeFailed, reasonError
}
