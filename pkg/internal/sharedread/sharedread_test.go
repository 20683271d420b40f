package sharedread_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/pkg/internal/sharedread"
)

func TestEachCallerSeesWhatWasWrittenBeforeItAsked(t *testing.T) {
	var (
		shared  sharedread.Of[int, [2]int64]
		written atomic.Int64
		callers sync.WaitGroup
	)
	for caller := range 16 {
		callers.Go(func() {
			for range 200 {
				key, own := caller%2, written.Add(1)
				seen, err := shared.Read(key, func() ([2]int64, error) { return [2]int64{int64(key), written.Load()}, nil })
				if err != nil || seen[0] != int64(key) || seen[1] < own {
					t.Errorf("after write %d, key %d gave %v, %v", own, key, seen, err)
				}
			}
		})
	}
	callers.Wait()
}

func TestAFailedReadIsTriedAgain(t *testing.T) {
	g, shared := NewWithT(t), &sharedread.Of[string, int]{}
	g.Expect(shared.Read("a", func() (int, error) { return 0, errors.New("timeout") })).Error().To(MatchError("timeout"))
	g.Expect(shared.Read("a", func() (int, error) { return 1, nil })).To(Equal(1))
}
