// Package plurals registers the APIService that makes plural names reach the Machine API.
//
// While any APIService is unavailable, no namespace can finish being deleted. That costs
// more than the names are worth, so it is registered only for as long as its server answers.
package plurals

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const (
	// patience is how long the API server may fail to reach pods that are ready. At first it lacks their CA.
	patience = time.Minute
	// retryAfter is how long the APIService then stays away.
	retryAfter = 10 * time.Minute
)

// Grants are what a Registrar needs, and what the operator must hold to install the server.
func Grants() components.Grants {
	return components.PluralNamesGrants().Add(components.Grants{
		Cluster: []rbacv1.PolicyRule{
			components.Rule("", "namespaces", "get", names.OperatorNamespace),
			components.Rule(apiregistrationv1.GroupName, "apiservices", "create"),
			components.Rule(apiregistrationv1.GroupName, "apiservices", "get list watch update delete", names.PluralNamesAPIService),
		},
		OperatorNamespace: []rbacv1.PolicyRule{components.Rule("policy", "poddisruptionbudgets", "get list watch create update delete")},
	})
}

// Obstacle says why plurals do not reach the Machine API.
type Obstacle struct {
	Reason, Message string
	// Recheck, unless it is zero, is when to look again although nothing has changed.
	Recheck time.Duration
}

// Registrar creates, repairs and deletes the APIService.
type Registrar struct {
	// Client reads from the cache, and Live from the API server.
	Client client.Client
	Live   client.Reader
	Clock  clock.PassiveClock

	// unreachable is the API server's last complaint, which holds off a registration until retryAt.
	unreachable string
	retryAt     time.Time
}

// Withdraw deletes the APIService. Call it before taking anything of the server's away.
func (r *Registrar) Withdraw(ctx context.Context) error {
	r.retryAt = time.Time{}
	live, err := r.read(ctx)
	if err != nil {
		return err
	}
	return r.delete(ctx, live)
}

// Sync has the APIService follow its server. It returns nil while plurals reach the Machine API.
func (r *Registrar) Sync(ctx context.Context) (*Obstacle, error) {
	live, err := r.read(ctx)
	if err != nil {
		return nil, err
	}
	server := &appsv1.Deployment{}
	if err := r.Client.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: names.PluralNamesServer}, server); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	// One pod is enough to go on with, but not to begin.
	if available := server.Status.AvailableReplicas; available == 0 || live == nil && available < components.PluralNamesReplicas {
		return &Obstacle{Reason: "ServerUnavailable", Message: fmt.Sprintf("deployment/%s in %s has %d of %d pods available",
			names.PluralNamesServer, names.OperatorNamespace, available, components.PluralNamesReplicas)}, r.delete(ctx, live)
	}
	if live == nil {
		return r.register(ctx)
	}
	if err := r.repair(ctx, live); err != nil {
		return nil, err
	}
	return r.checkReachable(ctx, live)
}

func (r *Registrar) register(ctx context.Context) (*Obstacle, error) {
	if left := r.retryAt.Sub(r.Clock.Now()); left > 0 {
		return r.unreachableFor(left), nil
	}
	namespace := &corev1.Namespace{}
	if err := r.Live.Get(ctx, client.ObjectKey{Name: names.OperatorNamespace}, namespace); err != nil {
		return nil, err
	}
	if !namespace.DeletionTimestamp.IsZero() {
		return &Obstacle{Reason: "NamespaceDeleted", Message: "the namespace " + names.OperatorNamespace + " is being deleted"}, nil
	}
	service := components.PluralNamesAPIService()
	ctrl.LoggerFrom(ctx).Info("Creating", "object", "APIService "+service.Name)
	if err := r.Client.Create(ctx, service); err != nil {
		return nil, fmt.Errorf("creating apiservice/%s: %w", service.Name, err)
	}
	return r.checkReachable(ctx, service)
}

func (r *Registrar) repair(ctx context.Context, live *apiregistrationv1.APIService) error {
	before, want := live.DeepCopy(), components.PluralNamesAPIService()
	want.Spec.CABundle = live.Spec.CABundle
	live.Spec, live.Labels, live.Annotations = want.Spec, labels.Merge(live.Labels, want.Labels), labels.Merge(live.Annotations, want.Annotations)
	if equality.Semantic.DeepEqual(before, live) {
		return nil
	}
	return r.Client.Update(ctx, live)
}

func (r *Registrar) checkReachable(ctx context.Context, live *apiregistrationv1.APIService) (*Obstacle, error) {
	since, complaint := live.CreationTimestamp, "it has not tried yet"
	for _, c := range live.Status.Conditions {
		if c.Type != apiregistrationv1.Available {
			continue
		}
		if c.Status == apiregistrationv1.ConditionTrue {
			return nil, nil
		}
		since, complaint = c.LastTransitionTime, c.Message
	}
	r.unreachable = complaint
	if left := patience - r.Clock.Since(since.Time); left > 0 {
		return r.unreachableFor(left), nil
	}
	r.retryAt = r.Clock.Now().Add(retryAfter)
	return r.unreachableFor(retryAfter), r.delete(ctx, live)
}

func (r *Registrar) unreachableFor(recheck time.Duration) *Obstacle {
	return &Obstacle{Reason: "ServerUnreachable", Message: "the API server cannot reach service/" + names.PluralNamesServer + ": " + r.unreachable, Recheck: recheck}
}

// read is uncached, since an APIService that was just created must not outlive its server. It returns nil if there is none.
func (r *Registrar) read(ctx context.Context) (*apiregistrationv1.APIService, error) {
	live := &apiregistrationv1.APIService{}
	if err := r.Live.Get(ctx, client.ObjectKey{Name: names.PluralNamesAPIService}, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

func (r *Registrar) delete(ctx context.Context, live *apiregistrationv1.APIService) error {
	if live == nil {
		return nil
	}
	ctrl.LoggerFrom(ctx).Info("Deleting", "object", "APIService "+live.Name)
	if err := client.IgnoreNotFound(r.Client.Delete(ctx, live)); err != nil {
		return fmt.Errorf("deleting apiservice/%s: %w", live.Name, err)
	}
	return nil
}
