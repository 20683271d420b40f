package nutanixmachine

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

func TestOnlyASlowDeletionIsWrittenInTheStatus(t *testing.T) {
	f := newFixture(t, prismsim.V4)
	f.prism.Configure(func(o *prismsim.Options) { o.Profile.Delete = time.Minute })
	f.add("a")
	f.awaitVM("a")
	f.delete("a")
	f.awaitRequest(prismsim.DeleteVM)
	f.Expect(f.ready("a").Reason).To(Equal(infrav1.ReadyReason))
	f.await("a", infrav1.VMDeletingReason, quickDeletion)
	f.awaitGone("a")
}

func TestDeletionsLeaveWorkersForANewMachine(t *testing.T) {
	f := newFixture(t, prismsim.V4)
	f.add("old")
	f.awaitVM("old")
	f.reconciler.deleting.Store(deletingWorkers)
	f.delete("old")
	f.add("new")
	f.awaitVM("new")
	f.Expect(f.count(prismsim.DeleteVM)).To(BeZero())
	f.reconciler.deleting.Add(-1)
	f.awaitGone("old")
}
