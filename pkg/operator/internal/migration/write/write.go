// Package write makes the bridge's changes, each with the consistency that it needs.
// A change that is not sent, or fails, is taken back from the object in memory too.
package write

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
)

// Writer writes for one pass over one subject.
type Writer struct {
	Client client.Client
	API    client.Reader
	Events events.EventRecorder
	// FromLive says whether the pass read from the API server.
	FromLive bool
	// Label is the value of the handover label on what it creates.
	Label string
	// Regarding is the object that events are about.
	Regarding client.Object

	wrote atomic.Bool
}

// Wrote says whether the pass has made a change that needed live reads.
func (w *Writer) Wrote() bool { return w.wrote.Load() }

// NeedLive returns outcome.ErrReload unless the pass read from the API server.
func (w *Writer) NeedLive() error {
	if !w.FromLive {
		return outcome.ErrReload
	}
	return nil
}

// Event records an event about the subject.
func (w *Writer) Event(eventType, reason, format string, args ...any) {
	w.Events.Eventf(w.Regarding, nil, eventType, reason, "Handover", format, args...)
}

// edit applies a change and, if that altered the object, has it sent.
func (w *Writer) edit(o client.Object, change func(), send func(before client.Object) error) error {
	before := o.DeepCopyObject().(client.Object)
	change()
	if equality.Semantic.DeepEqual(before, o) {
		return nil
	}
	err := send(before.DeepCopyObject().(client.Object))
	if err != nil {
		reflect.ValueOf(o).Elem().Set(reflect.ValueOf(before).Elem())
	}
	return w.failure("updating", o, err)
}

// failure names the object, and marks an error that reading again will put right.
func (w *Writer) failure(verb string, o client.Object, err error) error {
	if err == nil || errors.Is(err, outcome.ErrReload) {
		return err
	}
	err = fmt.Errorf("%s %s: %w", verb, Describe(o), err)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) {
		return &outcome.StaleError{Err: err}
	}
	return err
}

// Describe names an object in a message.
func Describe(o client.Object) string {
	kind := reflect.TypeOf(o).Elem().Name()
	switch o.(type) {
	case *clusterv1.Machine, *clusterv1.MachineSet:
		kind = "Cluster API " + kind
	}
	return kind + " " + o.GetName()
}

func withLock(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// Patch is for a change that rests on other objects. On a cached pass it sends
// nothing, and returns outcome.ErrReload. It fails if the object has changed since it was read.
func (w *Writer) Patch(ctx context.Context, o client.Object, change func()) error {
	return w.edit(o, change, func(before client.Object) error {
		return w.retryIfOnlyStatusChanged(ctx, before, func() error { return w.Client.Patch(ctx, o, withLock(before)) })
	})
}

// PatchFromCache is for a change that a later pass can put right. It fails if the object has changed.
func (w *Writer) PatchFromCache(ctx context.Context, o client.Object, change func()) error {
	return w.edit(o, change, func(before client.Object) error { return w.Client.Patch(ctx, o, withLock(before)) })
}

// PatchUnconditionally is for a change that is right whatever others have written
// since. The reply is dropped, so that later writes rest on what this pass read.
func (w *Writer) PatchUnconditionally(ctx context.Context, o client.Object, change func()) error {
	return w.edit(o, change, func(before client.Object) error {
		return client.IgnoreNotFound(w.Client.Patch(ctx, o.DeepCopyObject().(client.Object), client.MergeFrom(before)))
	})
}

// PatchStatus fails if the object has changed since it was read.
func (w *Writer) PatchStatus(ctx context.Context, o client.Object, change func()) error {
	return w.edit(o, change, func(before client.Object) error { return w.Client.Status().Patch(ctx, o, withLock(before)) })
}

// retryIfOnlyStatusChanged makes a write that is conditional on read's resourceVersion.
// A controller that keeps rewriting a status would otherwise win every race against a
// whole pass. A twin gets no second try, because its status decides whether it may change hands.
func (w *Writer) retryIfOnlyStatusChanged(ctx context.Context, read client.Object, send func() error) error {
	if err := w.NeedLive(); err != nil {
		return err
	}
	w.wrote.Store(true)
	const retries = 5
	_, twin := read.(*mapiv1beta1.Machine)
	err := send()
	for try := 0; try < retries && !twin && apierrors.IsConflict(err); try++ {
		now := read.DeepCopyObject().(client.Object)
		if err := w.API.Get(ctx, client.ObjectKeyFromObject(read), now); err != nil {
			return err
		}
		if !equality.Semantic.DeepEqual(allButStatus(read), allButStatus(now)) {
			break
		}
		read.SetResourceVersion(now.GetResourceVersion())
		err = send()
	}
	return err
}

// allButStatus has the generation stand for the spec.
func allButStatus(o client.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		UID: o.GetUID(), Generation: o.GetGeneration(), DeletionTimestamp: o.GetDeletionTimestamp(),
		Labels: o.GetLabels(), Annotations: o.GetAnnotations(), Finalizers: o.GetFinalizers(), OwnerReferences: o.GetOwnerReferences(),
	}
}

// Create makes an object, labelled as this handover's. It needs live reads.
func (w *Writer) Create(ctx context.Context, o client.Object) error {
	if err := w.NeedLive(); err != nil {
		return err
	}
	w.wrote.Store(true)
	marks.Label(o, names.HandoverLabel, w.Label)
	return w.CreateFromCache(ctx, o)
}

// CreateFromCache makes an object that cannot be made twice, because its name is fixed.
func (w *Writer) CreateFromCache(ctx context.Context, o client.Object) error {
	o.SetNamespace(names.MachineNamespace)
	err := w.Client.Create(ctx, o)
	if apierrors.IsAlreadyExists(err) && !w.FromLive {
		return outcome.ErrReload
	}
	return w.failure("creating", o, err)
}

// TakePause pauses an object under the bridge's mark, even if an admin has paused it.
func (w *Writer) TakePause(ctx context.Context, o client.Object) error {
	return w.Patch(ctx, o, func() { marks.Annotate(o, clusterv1.PausedAnnotation, names.BridgeMark) })
}

// Pause pauses an object, unless an admin has: that pause is theirs to lift.
func (w *Writer) Pause(ctx context.Context, o client.Object) error {
	return w.Patch(ctx, o, func() { marks.Set(o, clusterv1.PausedAnnotation, true) })
}

// Resume lifts the bridge's own pause.
func (w *Writer) Resume(ctx context.Context, o client.Object) error {
	return w.Patch(ctx, o, func() { marks.Set(o, clusterv1.PausedAnnotation, false) })
}
