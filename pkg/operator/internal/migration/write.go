package migration

import (
	"context"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/capibridge/capibridge/api/names"
)

// edit applies a change and, if that altered the object, has it sent.
func edit(o client.Object, change func(), send func(before client.Object) error) error {
	before := o.DeepCopyObject().(client.Object)
	change()
	if equality.Semantic.DeepEqual(before, o) {
		return nil
	}
	err := send(before)
	if apierrors.IsNotFound(err) {
		return &goneError{err}
	}
	return err
}

// since is a patch that fails if anyone else has written the object after it was read.
func since(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// patch is for a write that rests on other objects, so it needs uncached reads.
func (w *world) patch(ctx context.Context, o client.Object, change func()) error {
	return edit(o, change, func(before client.Object) error {
		return w.despiteStatus(ctx, before, func() error { return w.client.Patch(ctx, o, since(before)) })
	})
}

// upkeep is for a write that a later pass can put right.
func (w *world) upkeep(ctx context.Context, o client.Object, change func()) error {
	return edit(o, change, func(before client.Object) error { return w.client.Patch(ctx, o, since(before)) })
}

// merge is for a write that is right whatever others have written since, so it does
// not race them. The reply is dropped, so that later writes rest on what this pass read.
func (w *world) merge(ctx context.Context, o client.Object, change func()) error {
	return edit(o, change, func(before client.Object) error {
		return client.IgnoreNotFound(w.client.Patch(ctx, o.DeepCopyObject().(client.Object), client.MergeFrom(before)))
	})
}

func (w *world) patchStatus(ctx context.Context, o client.Object, change func()) error {
	return edit(o, change, func(before client.Object) error { return w.client.Status().Patch(ctx, o, since(before)) })
}

// despiteStatus makes a write that is conditional on read's resourceVersion. If
// that fails, and only the status has changed, it moves the resourceVersion on
// and writes again. A controller that keeps rewriting a status would otherwise
// win every race against a whole pass. A twin gets no second try, because its
// status decides whether it may change hands.
func (w *world) despiteStatus(ctx context.Context, read client.Object, write func() error) error {
	if !w.live {
		return errReload
	}
	const retries = 5
	_, twin := read.(*mapiv1beta1.Machine)
	err := write()
	for try := 0; try < retries && !twin && apierrors.IsConflict(err); try++ {
		now := read.DeepCopyObject().(client.Object)
		if err := w.api.Get(ctx, client.ObjectKeyFromObject(read), now); err != nil {
			return err
		}
		if !equality.Semantic.DeepEqual(allButStatus(read), allButStatus(now)) {
			break
		}
		read.SetResourceVersion(now.GetResourceVersion())
		err = write()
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

// create makes a Cluster API object, labelled as this handover's.
func (w *world) create(ctx context.Context, o client.Object) error {
	if !w.live {
		return errReload
	}
	o.SetNamespace(names.MachineNamespace)
	setLabel(o, names.HandoverLabel, w.name())
	if err := w.client.Create(ctx, o); err != nil {
		return fmt.Errorf("creating %s: %w", o.GetName(), err)
	}
	return nil
}

// remove deletes an object if it is still as it was read.
func (w *world) remove(ctx context.Context, o client.Object) error {
	if deleting(o) {
		return nil
	}
	return client.IgnoreNotFound(w.despiteStatus(ctx, o, func() error {
		return w.client.Delete(ctx, o, client.Preconditions{UID: ptr.To(o.GetUID()), ResourceVersion: ptr.To(o.GetResourceVersion())})
	}))
}

// discard removes a Cluster API object without its controller acting on that.
func (w *world) discard(ctx context.Context, o client.Object, finalizers ...string) error {
	if err := w.hold(ctx, o); err != nil {
		return err
	}
	return w.removeAndRelease(ctx, o, finalizers...)
}

// removeAndRelease deletes an object and then takes finalizers off it. In the
// other order, its controller would put them back, paused or not.
func (w *world) removeAndRelease(ctx context.Context, o client.Object, finalizers ...string) error {
	if !deleting(o) {
		if err := w.remove(ctx, o); err != nil {
			return err
		}
		uid := o.GetUID()
		if err := w.api.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil || o.GetUID() != uid {
			return client.IgnoreNotFound(err)
		}
	}
	return w.patch(ctx, o, func() {
		o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(f string) bool { return slices.Contains(finalizers, f) }))
	})
}

// hold pauses an object under the bridge's mark, which only the bridge may lift.
func (w *world) hold(ctx context.Context, o client.Object) error {
	return w.patch(ctx, o, func() { setAnnotation(o, clusterv1.PausedAnnotation, names.BridgeMark) })
}

// pause holds an object unless an admin has paused it already: that pause is theirs to lift.
func (w *world) pause(ctx context.Context, o client.Object) error {
	if hasAnnotation(o, clusterv1.PausedAnnotation) {
		return nil
	}
	return w.hold(ctx, o)
}

// resume lifts the bridge's own pause.
func (w *world) resume(ctx context.Context, o client.Object) error {
	return w.patch(ctx, o, func() { dropMark(o, clusterv1.PausedAnnotation) })
}

func held(o client.Object) bool {
	return o.GetAnnotations()[clusterv1.PausedAnnotation] == names.BridgeMark
}

// stopped says whether core has acknowledged a pause. The condition cannot be
// a leftover, because core writes it false before it acts again.
func stopped(o conditions.Getter) bool { return conditions.IsTrue(o, clusterv1.PausedCondition) }

// running says whether core has seen the object unpaused.
func running(o conditions.Getter) bool { return conditions.IsFalse(o, clusterv1.PausedCondition) }

func deleting(o client.Object) bool { return !o.GetDeletionTimestamp().IsZero() }

func hasFinalizer(o client.Object, finalizer string) bool {
	return controllerutil.ContainsFinalizer(o, finalizer)
}

func hasAnnotation(o metav1.Object, key string) bool {
	_, ok := o.GetAnnotations()[key]
	return ok
}

func setAnnotation(o metav1.Object, key, value string) {
	o.SetAnnotations(with(o.GetAnnotations(), key, value))
}

func setLabel(o metav1.Object, key, value string) {
	o.SetLabels(with(o.GetLabels(), key, value))
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// mark sets or clears an annotation on the bridge's behalf, and leaves an admin's alone.
func mark(o metav1.Object, key string, on bool) {
	if !on {
		dropMark(o, key)
	} else if !hasAnnotation(o, key) {
		setAnnotation(o, key, names.BridgeMark)
	}
}

func dropMark(o metav1.Object, key string) {
	if o.GetAnnotations()[key] == names.BridgeMark {
		delete(o.GetAnnotations(), key)
	}
}

// byAdmin says whether an annotation is set, and not by the bridge.
func byAdmin(o metav1.Object, key string) bool {
	return hasAnnotation(o, key) && o.GetAnnotations()[key] != names.BridgeMark
}

// setController makes owner the object's only controller.
func setController(o client.Object, owner *metav1.OwnerReference) {
	if current := metav1.GetControllerOf(o); current != nil && owner != nil && current.UID == owner.UID {
		return
	}
	refs := slices.DeleteFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return ptr.Deref(r.Controller, false) })
	if owner != nil {
		refs = append(refs, *owner)
	}
	o.SetOwnerReferences(refs)
}

func controllerRef(owner client.Object, kind string) *metav1.OwnerReference {
	return metav1.NewControllerRef(owner, clusterv1.GroupVersion.WithKind(kind))
}
