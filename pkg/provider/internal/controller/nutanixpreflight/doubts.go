package nutanixpreflight

import (
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// doubts holds back the first failure of checks that have passed, since Prism
// can give one wrong answer, and a Secret can be replaced. It is safe for concurrent use.
type doubts struct{ since sync.Map }

// hold returns how much longer a preflight's failure must last to be reported.
func (d *doubts) hold(key client.ObjectKey, now time.Time) time.Duration {
	since, _ := d.since.LoadOrStore(key, now)
	return since.(time.Time).Add(failingSlot).Sub(now)
}

func (d *doubts) forget(key client.ObjectKey) { d.since.Delete(key) }
