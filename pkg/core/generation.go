package core

import "sigs.k8s.io/controller-runtime/pkg/client"

// ensureStatusWrite blanks the selector in the status of a set or a MachineDeployment whose generation core has yet
// to record. Upstream fills it in again, and so writes. It skips a write in which only observedGeneration would change,
// as when a failed reconcile has stored all the rest, and whoever waits for that field would wait for ever.
func ensureStatusWrite(o client.Object, observedGeneration int64, selector *string) {
	if observedGeneration != o.GetGeneration() {
		*selector = ""
	}
}
