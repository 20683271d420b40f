package fleet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
)

const (
	// reasonCertificateNotApproved is also the reason of the operator's event.
	reasonCertificateNotApproved = "CertificateNotApproved"
	reasonNodeUninitialized      = "NodeUninitialized"

	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
)

// explainJoining names what keeps a machine's VM from becoming its Node, where the cluster shows it.
func (snap *Snapshot) explainJoining(r *MachineReport, m *inventory.Machine) {
	if r.Reason != reasonNodeNotJoined {
		return
	}
	for _, node := range snap.nodeList.Items {
		if node.Name == m.Name && Uninitialized(&node) {
			r.waitFor(reasonNodeUninitialized, fmt.Sprintf(
				"the cloud controller to initialize Node %s; if this lasts, check its log, and that openshift-cloud-controller-manager has the Secret %s",
				node.Name, names.DefaultCredentialsSecret))
			return
		}
	}
	var latest *corev1.Event
	for i := range snap.refusedCertificates.Items {
		event := &snap.refusedCertificates.Items[i]
		about := m.CAPI != nil && event.InvolvedObject.Name == m.CAPI.Name && event.InvolvedObject.UID == m.CAPI.UID
		if about && (latest == nil || LastSeen(event).After(LastSeen(latest))) {
			latest = event
		}
	}
	if latest != nil {
		r.waitFor(reasonCertificateNotApproved, because("its Node to join", latest.Message))
	}
}

// LastSeen is when an event last happened, whichever of the two event APIs recorded it.
func LastSeen(event *corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case event.EventTime.IsZero():
		return event.LastTimestamp.Time
	}
	return event.EventTime.Time
}

// Uninitialized says whether a Node still waits for the cloud controller.
func Uninitialized(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitializedTaint })
}
