package pluralnames

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

// guard deletes the APIService when its server is going for good. Left behind, it would keep
// every namespace from being deleted, and the operator may be gone already, or be going too.
type guard struct {
	// client reads from the cache, and live from the API server.
	client client.Client
	live   client.Reader
	armed  atomic.Bool
}

// ready keeps the APIService from being registered until the namespace is watched.
func (g *guard) ready(*http.Request) error {
	if !g.armed.Load() {
		return errors.New("the namespace has not been read yet")
	}
	return nil
}

// Reconcile acts in the five seconds that Kubernetes waits before it empties a
// deleted namespace. After those, this pod's account may be gone before it is.
func (g *guard) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	namespace := &corev1.Namespace{}
	if err := g.client.Get(ctx, request.NamespacedName, namespace); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	g.armed.Store(true)
	if namespace.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, nil
	}
	if err := g.withdraw(ctx); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Trying again")
	}
	// Without a back-off, and after a success too: the operator may have been about to register it.
	return ctrl.Result{RequeueAfter: 250 * time.Millisecond}, nil
}

// leave is the last act of a pod that is stopped. One that has a successor leaves the APIService.
func (g *guard) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	deployment := &appsv1.Deployment{}
	err := g.live.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: names.PluralNamesServer}, deployment)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return fmt.Errorf("finding out whether this pod has a successor: %w", err)
	case err == nil && deployment.DeletionTimestamp.IsZero() && ptr.Deref(deployment.Spec.Replicas, 1) > 0:
		return nil
	}
	return g.withdraw(ctx)
}

func (g *guard) withdraw(ctx context.Context) error {
	service := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService"},
		ObjectMeta: metav1.ObjectMeta{Name: names.PluralNamesAPIService},
	}
	if err := client.IgnoreNotFound(g.client.Delete(ctx, service)); err != nil {
		return fmt.Errorf("deleting apiservice/%s: %w", names.PluralNamesAPIService, err)
	}
	return nil
}
