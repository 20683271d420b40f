package core

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// routineEvents are those that every machine would get, by upstream's name for their recorder.
// The Machine's status says the same, and the provider's events mark the steps that matter.
var routineEvents = map[string][]string{
	"machineset-controller": {"SuccessfulCreate"},
	"machine-controller":    {"SuccessfulSetNodeRef", "SuccessfulDrainNode", "NodeVolumesDetached"},
}

// quietManager gives upstream's controllers recorders that leave out the routineEvents, and one warning that is no fault.
type quietManager struct{ ctrl.Manager }

func (m quietManager) GetEventRecorderFor(name string) record.EventRecorder {
	return quietRecorder{legacyRecorders(m.Manager).GetEventRecorderFor(name), routineEvents[name]}
}

// legacyRecorders is the deprecated part of a manager that upstream still uses.
type legacyRecorders interface {
	GetEventRecorderFor(name string) record.EventRecorder
}

type quietRecorder struct {
	record.EventRecorder
	routine []string
}

func (r quietRecorder) Event(o runtime.Object, kind, reason, message string) {
	r.Eventf(o, kind, reason, "%s", message)
}

func (r quietRecorder) Eventf(o runtime.Object, kind, reason, format string, args ...any) {
	// Core is always refused the set that the operator is about to make or change.
	expected := reason == "FailedCreate" && strings.Contains(fmt.Sprintf(format, args...), handover.OneSetMessage)
	if !expected && !slices.Contains(r.routine, reason) {
		r.EventRecorder.Eventf(o, kind, reason, format, args...)
	}
}
