package operator

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scriptedReader answers every Get with the error that it holds.
type scriptedReader struct {
	client.Reader
	err atomic.Pointer[error]
}

func (r *scriptedReader) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return *r.err.Load()
}

func TestOnlyADefiniteAnswerEndsTheWaitForAnotherCopy(t *testing.T) {
	answers := map[bool]error{true: nil, false: apierrors.NewNotFound(appsv1.Resource("deployments"), "")}
	for _, installed := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			g, reader, done := NewWithT(t), &scriptedReader{}, make(chan bool, 1)
			answer := func(err error) {
				reader.err.Store(&err)
				time.Sleep(3 * otherCopyInterval)
			}
			answer(answers[!installed])
			go func() { done <- waitForOtherCopy(t.Context(), reader, installed) }()
			answer(answers[!installed])
			answer(errors.New("connection refused"))
			g.Expect(done).NotTo(Receive())
			answer(answers[installed])
			g.Expect(done).To(Receive(BeTrue()))
		})
	}
}
