// Package standin has small stand-ins for the controllers that the bridge works
// beside: the Machine API's, Cluster API core's, the provider's and the garbage
// collector. Each keeps the order of its original's steps and writes under its
// original's account, so the admission policies treat it the same.
//
// They check no health, evict no pod and roll nothing out. A story about what
// one of the originals decides belongs in test/e2e.
package standin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/api/names"
)

// The users that the originals run as.
const (
	MachineAPIUser       = "system:serviceaccount:" + names.MachineNamespace + ":machine-api-controllers"
	CoreUser             = "system:serviceaccount:" + names.OperatorNamespace + ":" + names.CoreServiceAccount
	ProviderUser         = "system:serviceaccount:" + names.OperatorNamespace + ":" + names.ProviderServiceAccount
	GarbageCollectorUser = "system:serviceaccount:kube-system:generic-garbage-collector"
)

// Setup adds every stand-in to a manager whose user may impersonate.
func Setup(mgr ctrl.Manager, cloud *Cloud) error {
	for user, setup := range map[string]func(actor) error{
		MachineAPIUser: setupMachineAPI, CoreUser: setupCore, ProviderUser: setupProvider, GarbageCollectorUser: setupGarbageCollector,
	} {
		config := rest.CopyConfig(mgr.GetConfig())
		config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:masters"}}
		c, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), Cache: &client.CacheOptions{Reader: mgr.GetCache()}})
		if err != nil {
			return err
		}
		if err := setup(actor{Client: c, live: mgr.GetAPIReader(), mgr: mgr, cloud: cloud}); err != nil {
			return err
		}
	}
	return nil
}

// actor is what one stand-in works with. Its client reads from a cache, as its original's does.
type actor struct {
	client.Client
	live  client.Reader
	mgr   ctrl.Manager
	cloud *Cloud
}

// trigger is a kind whose changes wake a controller, and the name of the object to reconcile then.
type trigger struct {
	kind client.Object
	name func(client.Object) string
}

// sameName relies on a machine's objects and its Node sharing one name.
func sameName(kind client.Object) trigger { return trigger{kind, client.Object.GetName} }

// member wakes an object's controller, or else the set that a label names, which may adopt it.
func member(kind client.Object, label string) trigger {
	return trigger{kind, func(o client.Object) string {
		if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
			return owner.Name
		}
		return o.GetLabels()[label]
	}}
}

// control runs a function for each object of a kind that changes.
func control[T any, P interface {
	*T
	client.Object
}](a actor, name string, sync func(context.Context, P) error, triggers ...trigger) error {
	b := ctrl.NewControllerManagedBy(a.mgr).Named(name).For(P(new(T))).WithOptions(controller.Options{
		// The fence refuses the Machine API for as long as a machine is migrated, so quick retries would only burn time.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](500*time.Millisecond, 10*time.Second),
	})
	for _, t := range triggers {
		b = b.Watches(t.kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []ctrl.Request {
			return []ctrl.Request{{NamespacedName: key(t.name(o))}}
		}))
	}
	return b.Complete(reconcile.AsReconciler(a.Client, objectReconciler[P](sync)))
}

type objectReconciler[P client.Object] func(context.Context, P) error

func (f objectReconciler[P]) Reconcile(ctx context.Context, o P) (ctrl.Result, error) {
	return ctrl.Result{}, f(ctx, o)
}

var inNamespace = client.InNamespace(names.MachineNamespace)

func key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: names.MachineNamespace, Name: name}
}

func deleting(o client.Object) bool { return o.GetDeletionTimestamp() != nil }

// edit writes a change, if there is one and nobody else has written the object since it was read.
func (a actor) edit(ctx context.Context, o client.Object, change func()) error {
	if patch := diff(o, change); patch != nil {
		return client.IgnoreNotFound(a.Patch(ctx, o, patch))
	}
	return nil
}

func (a actor) editStatus(ctx context.Context, o client.Object, change func()) error {
	if patch := diff(o, change); patch != nil {
		return client.IgnoreNotFound(a.Status().Patch(ctx, o, patch))
	}
	return nil
}

func diff(o client.Object, change func()) client.Patch {
	before := o.DeepCopyObject().(client.Object)
	if change(); equality.Semantic.DeepEqual(before, o) {
		return nil
	}
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// ensureFinalizer adds a finalizer, unless it is too late for that.
func (a actor) ensureFinalizer(ctx context.Context, o client.Object, finalizer string) error {
	if deleting(o) {
		return nil
	}
	return a.edit(ctx, o, func() { controllerutil.AddFinalizer(o, finalizer) })
}

func (a actor) removeFinalizer(ctx context.Context, o client.Object, finalizer string) error {
	return a.edit(ctx, o, func() { controllerutil.RemoveFinalizer(o, finalizer) })
}

var errStale = errors.New("the cache is behind")

// confirm fails unless the API server has the object as the cache showed it.
func (a actor) confirm(ctx context.Context, o client.Object) error {
	now := o.DeepCopyObject().(client.Object)
	if err := a.live.Get(ctx, client.ObjectKeyFromObject(o), now); err != nil {
		return err
	}
	if now.GetResourceVersion() != o.GetResourceVersion() {
		return errStale
	}
	return nil
}

// claim says whether an object is a set's, and adopts it if it is nobody's.
func (a actor) claim(ctx context.Context, set, o client.Object) (bool, error) {
	if metav1.GetControllerOfNoCopy(o) != nil {
		return metav1.IsControlledBy(o, set), nil
	}
	if deleting(set) {
		return false, nil
	}
	var invalid error
	err := a.edit(ctx, o, func() { invalid = controllerutil.SetControllerReference(set, o, a.Scheme()) })
	return true, errors.Join(invalid, err)
}

// ownedOrSelected returns the objects that a set owns whatever their labels, and those that its selector
// matches. The API server cannot list by owner, so it is asked for all only if the cache knows of a stray.
func (a actor) ownedOrSelected(ctx context.Context, from client.Reader, set client.Object, selector map[string]string, list client.ObjectList) error {
	matches := func(o client.Object) bool { return labels.SelectorFromSet(selector).Matches(labels.Set(o.GetLabels())) }
	cached := list.DeepCopyObject().(client.ObjectList)
	if err := a.List(ctx, cached, inNamespace, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	options := []client.ListOption{inNamespace, client.MatchingLabels(selector)}
	err := meta.EachListItem(cached, func(item runtime.Object) error {
		if o := item.(client.Object); metav1.IsControlledBy(o, set) && !matches(o) {
			options = options[:1]
		}
		return nil
	})
	if err := cmp.Or(err, from.List(ctx, list, options...)); err != nil {
		return err
	}
	items, err := meta.ExtractList(list)
	return cmp.Or(err, meta.SetList(list, slices.DeleteFunc(items, func(item runtime.Object) bool {
		o := item.(client.Object)
		return !metav1.IsControlledBy(o, set) && !matches(o)
	})))
}
