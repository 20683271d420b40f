package operand

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// slowLock is a lease behind an API server that can stop taking writes.
type slowLock struct {
	resourcelock.LeaseLock
	cutOff atomic.Bool
	// readTakes is how long a read takes from then on.
	readTakes time.Duration
	lastWrite time.Time
}

func (l *slowLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if l.cutOff.Load() {
		select {
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-time.After(l.readTakes):
		}
	}
	return &resourcelock.LeaderElectionRecord{HolderIdentity: l.Identity()}, nil, nil
}

func (l *slowLock) Update(ctx context.Context, _ resourcelock.LeaderElectionRecord) error {
	if l.cutOff.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	l.lastWrite = time.Now()
	return nil
}

// A manager stops its controllers only when client-go says that it has stopped leading.
func TestALeaderThatIsCutOffStopsBeforeItsLeaseRunsOut(t *testing.T) {
	options, err := (&Options{}).Manager("lease")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for _, readTakes := range []time.Duration{0, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			lock := &slowLock{readTakes: readTakes}
			lock.LockConfig.Identity = "leader"
			var stopped time.Time
			var running sync.WaitGroup
			running.Go(func() {
				leaderelection.RunOrDie(t.Context(), leaderelection.LeaderElectionConfig{
					Lock: lock, ReleaseOnCancel: options.LeaderElectionReleaseOnCancel,
					LeaseDuration: *options.LeaseDuration, RenewDeadline: *options.RenewDeadline, RetryPeriod: *options.RetryPeriod,
					Callbacks: leaderelection.LeaderCallbacks{
						OnStartedLeading: func(context.Context) { lock.cutOff.Store(true) },
						OnStoppedLeading: func() { stopped = time.Now() },
					},
				})
			})
			running.Wait()
			NewWithT(t).Expect(stopped.Sub(lock.lastWrite)).To(BeNumerically("<", *options.LeaseDuration-10*time.Second))
		})
	}
}
