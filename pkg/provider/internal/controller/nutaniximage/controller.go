// Package nutaniximage answers NutanixImages, so that an image can be put in
// Prism Central by those who have no route to it. It never deletes an image.
package nutaniximage

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/controller/downloadlog"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

const (
	// recheck bounds every wait. Requests are few and short-lived, so nothing around them is watched.
	recheck = 10 * time.Second
	// secretGrace is how long the URL's Secret may take to follow the request that owns it.
	secretGrace = time.Minute
)

// finalReasons end a request. Trying again could download gigabytes each minute for ever.
var finalReasons = []string{infrav1.DownloadFailedReason, infrav1.ImageNameTakenReason, infrav1.InvalidSpecReason}

// Reconciler reconciles NutanixImages.
type Reconciler struct {
	Client client.Client
	// Live must bypass the cache.
	Live   client.Reader
	Config *config.Reader
	Clock  clock.PassiveClock
	// Filter limits the objects that are reconciled.
	Filter config.WatchFilter

	outages vm.Outages
}

// Setup adds the controller to a manager. It has one worker, since requests that
// use different accounts share a download through nothing but its record.
func (r *Reconciler) Setup(_ context.Context, mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&infrav1.NutanixImage{}, builder.WithPredicates(config.OrWatchLabelChanged(predicate.GenerationChangedPredicate{}))).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	// A cache could show a failed request as pending, which would start another download.
	image := &infrav1.NutanixImage{}
	if err := r.Live.Get(ctx, req.NamespacedName, image); err != nil {
		r.outages.Forget(req.String())
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	switch {
	case !r.Filter.Selects(image) || !image.DeletionTimestamp.IsZero():
		return ctrl.Result{}, nil
	case image.Status.FinishedAt != nil:
		return r.expire(ctx, image)
	}

	uuid, err := r.ensure(ctx, image)
	wait := vm.Explain(err)
	if wait == nil && err != nil {
		return ctrl.Result{}, err
	}
	now, before := metav1.NewTime(r.Clock.Now()), image.DeepCopy()
	switch wait = r.outages.Debounce(req.String(), now.Time, wait); {
	case wait == nil:
		image.Status = infrav1.NutanixImageStatus{Phase: infrav1.NutanixImageReady, Reason: infrav1.ReadyReason, UUID: uuid, FinishedAt: &now}
	case slices.Contains(finalReasons, wait.Reason):
		image.Status = infrav1.NutanixImageStatus{Phase: infrav1.NutanixImageFailed, Reason: wait.Reason, Message: wait.Message, FinishedAt: &now}
	case wait.Reason != "":
		image.Status = infrav1.NutanixImageStatus{Phase: infrav1.NutanixImagePending, Reason: wait.Reason, Message: wait.Message}
	}
	if image.Status != before.Status {
		if err := r.Client.Status().Patch(ctx, image, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	if image.Status.FinishedAt != nil {
		ctrl.LoggerFrom(ctx).Info("The request for an image has finished", "image", image.Spec.Name, "reason", image.Status.Reason, "uuid", uuid)
		return r.expire(ctx, image)
	}
	return ctrl.Result{RequeueAfter: min(wait.After, recheck)}, nil
}

func (r *Reconciler) ensure(ctx context.Context, image *infrav1.NutanixImage) (uuid string, _ error) {
	cluster, err := r.Config.Cluster(ctx, client.ObjectKey{Namespace: image.Namespace, Name: image.Spec.ClusterName})
	if err != nil {
		return "", err
	}
	if config.IsPaused(cluster) {
		return "", vm.Waiting(clusterv1.PausedReason, recheck, "Cluster %s is paused", cluster.Name)
	}
	nutanixCluster, err := r.Config.NutanixCluster(ctx, cluster)
	if err != nil {
		return "", err
	}
	address, err := r.address(ctx, image)
	if err != nil {
		return "", err
	}
	acct, err := r.Config.Account(ctx, nutanixCluster, image.Spec.CredentialsSecret)
	if err != nil {
		return "", err
	}
	return vm.EnsureImage(ctx, acct, vm.ImageRequest{
		Name: image.Spec.Name, URL: address, SHA256: image.Spec.SHA256, Project: image.Spec.Project,
		ClusterID: cluster.Name, CreateIfMissing: nutanixCluster.Spec.CreateIfMissing,
	}, downloadlog.Log{Client: r.Client, Live: r.Live, NutanixCluster: client.ObjectKeyFromObject(nutanixCluster)})
}

func (r *Reconciler) address(ctx context.Context, image *infrav1.NutanixImage) (string, error) {
	ref := image.Spec.URLSecret
	if ref == nil {
		return image.Spec.URL, nil
	}
	secret := &corev1.Secret{}
	if err := r.Live.Get(ctx, client.ObjectKey{Namespace: image.Namespace, Name: ref.Name}, secret); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("reading the Secret with the URL: %w", err)
	}
	if !slices.ContainsFunc(secret.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == image.UID }) {
		if r.Clock.Since(image.CreationTimestamp.Time) < secretGrace {
			return "", vm.Waiting("", time.Second, "the Secret may be on its way")
		}
		return "", vm.Invalid("spec.urlSecret", "there is no Secret %s that has this NutanixImage as an owner", ref.Name)
	}
	address := strings.TrimSpace(string(secret.Data[infrav1.NutanixImageURLKey]))
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", vm.Invalid("spec.urlSecret", "Secret %s has no http or https URL under the key %s", ref.Name, infrav1.NutanixImageURLKey)
	}
	return address, nil
}

// expire deletes a finished request when its time is up, and the garbage collector then takes its Secret.
func (r *Reconciler) expire(ctx context.Context, image *infrav1.NutanixImage) (ctrl.Result, error) {
	ttl := image.Spec.TTLSecondsAfterFinished
	if ttl == nil {
		return ctrl.Result{}, nil
	}
	if left := time.Duration(*ttl)*time.Second - r.Clock.Since(image.Status.FinishedAt.Time); left > 0 {
		return ctrl.Result{RequeueAfter: left}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.Client.Delete(ctx, image, client.Preconditions{UID: &image.UID}))
}
