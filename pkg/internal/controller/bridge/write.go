package bridge

import (
	"context"
	"fmt"
	"slices"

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

// edit applies a change and, if that altered the object, sends it on condition
// that nobody else has written the object since it was read.
func edit(o client.Object, change func(), send func(client.Patch) error) error {
	before := o.DeepCopyObject().(client.Object)
	change()
	if equality.Semantic.DeepEqual(before, o) {
		return nil
	}
	err := send(client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if apierrors.IsNotFound(err) {
		return &goneError{err}
	}
	return err
}

// patch is for a write that rests on other objects, so it needs uncached reads.
func (w *world) patch(ctx context.Context, o client.Object, change func()) error {
	return edit(o, change, func(p client.Patch) error {
		if !w.live {
			return errReload
		}
		return w.client.Patch(ctx, o, p)
	})
}

// upkeep is for a write that a later pass can put right.
func (w *world) upkeep(ctx context.Context, o client.Object, change func()) error {
	return edit(o, change, func(p client.Patch) error { return w.client.Patch(ctx, o, p) })
}

func (w *world) patchStatus(ctx context.Context, o client.Object, change func()) error {
	return edit(o, change, func(p client.Patch) error { return w.client.Status().Patch(ctx, o, p) })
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
	if !w.live {
		return errReload
	}
	return client.IgnoreNotFound(w.client.Delete(ctx, o, client.Preconditions{
		UID: ptr.To(o.GetUID()), ResourceVersion: ptr.To(o.GetResourceVersion()),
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
	if err := w.remove(ctx, o); err != nil {
		return err
	}
	uid := o.GetUID()
	if err := w.api.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil || o.GetUID() != uid {
		return client.IgnoreNotFound(err)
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
