package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// recent is how long an event is worth a note.
const recent = time.Hour

var repaired = note(setLayer, "Repaired", "")

// noteworthy has the events that tell of something which no status shows, by their reasons.
var noteworthy = map[string]*diagnosis{
	"VMDiffers":         note(vmLayer, "VMDiffers", ""),
	"ProviderIDIgnored": note(templateLayer, "ProviderIDIgnored", "Take the provider ID out of the template."),
	"NotTranslated":     note(setLayer, "NotTranslated", ""),
	"ReplicasOverruled": note(setLayer, "ReplicasOverruled", ""),
	"EditUndone":        note(setLayer, "EditUndone", ""),
	"CopyRemoved":       note(setLayer, "CopyRemoved", ""),
	"SurplusDeleted":    note(setLayer, "SurplusDeleted", ""),
	"VMGone":            note(setLayer, "VMGone", ""),
	"Repairing":         repaired, "Repaired": repaired, "Rebuilding": repaired, "TwinRemoved": repaired, "SetMerged": repaired, "MachinesKept": repaired,
}

func (e *exam) checkEvents(ctx context.Context) {
	var events corev1.EventList
	e.reader.list(ctx, &events, names.MachineNamespace)
	for i := range events.Items {
		event := &events.Items[i]
		at := place{object: strings.ToLower(event.InvolvedObject.Kind) + "/" + event.InvolvedObject.Name}
		switch d := noteworthy[event.Reason]; {
		case event.Reason == vmKept.code:
			e.checkKeptVM(ctx, at, event)
		case event.Reason == nodeMetadataInvalid.code:
			e.checkRefusedMetadata(event)
		case d != nil && e.now.Sub(fleet.LastSeen(event)) < recent:
			e.add(d, at, event.Message)
		}
	}
}

// checkKeptVM reports a VM that the provider left running, while it is a Node that no machine has.
// Once it has no Node, the provider reports it as unclaimed for as long as it exists.
func (e *exam) checkKeptVM(ctx context.Context, at place, event *corev1.Event) {
	isKept := func(providerID string) bool {
		uuid := strings.TrimPrefix(inventory.VMKey(providerID), infrav1.ProviderIDPrefix)
		return uuid != "" && strings.Contains(event.Message, "("+uuid+")")
	}
	var nodes corev1.NodeList
	e.reader.list(ctx, &nodes, "")
	if !e.knowsMachines() || !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return isKept(node.Spec.ProviderID) }) {
		return
	}
	for _, s := range e.sets {
		if slices.ContainsFunc(s.members, func(m member) bool { return isKept(m.ProviderID()) }) {
			return
		}
	}
	e.add(vmKept, at, event.Message)
}

// checkRefusedMetadata reports labels or taints that the API server refused for a Node, until the Machine is edited.
func (e *exam) checkRefusedMetadata(event *corev1.Event) {
	for _, s := range e.sets {
		for _, m := range s.members {
			if m.CAPI == nil || m.CAPI.UID != event.InvolvedObject.UID || marks.Deleting(m.CAPI) || fleet.LastSeen(event).Before(lastEdit(m.CAPI)) {
				continue
			}
			// checkNode has reported an annotation that cannot be read.
			if _, err := names.DecodeNodeMetadata(m.CAPI.Annotations); err == nil {
				e.add(nodeMetadataInvalid, s.placeOf(m.Machine), event.Message)
			}
		}
	}
}
