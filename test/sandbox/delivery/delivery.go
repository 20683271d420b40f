// Package delivery simulates the two ways in which OpenShift installs an
// operator: the cluster-version operator, and the Operator Lifecycle Manager.
// Unlike them, it does not repair what is changed afterwards.
package delivery

import (
	"context"
	"slices"
	"strings"
	"sync"

	configv1 "github.com/openshift/api/config/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

// injectProxyAnnotation lists the containers of a Deployment that get the cluster's proxy.
const injectProxyAnnotation = "config.openshift.io/inject-proxy"

// Cluster is what decides which of a payload's manifests apply.
type Cluster struct {
	FeatureSet   string
	Capabilities []string
}

// Installer installs and upgrades operators.
type Installer struct {
	client  client.Client
	cluster Cluster
	// addImage is told of each image that an installed release names.
	addImage func(image, binDir string)

	mu sync.Mutex
	// deployments are applied again when the cluster's proxy changes.
	deployments map[client.ObjectKey]deployment
}

type deployment struct {
	object  manifest.Object
	manager string
}

// Setup adds an Installer to a manager. The client must not be cached.
func Setup(mgr ctrl.Manager, c client.Client, cluster Cluster, addImage func(image, binDir string)) (*Installer, error) {
	i := &Installer{client: c, cluster: cluster, addImage: addImage, deployments: map[client.ObjectKey]deployment{}}
	return i, ctrl.NewControllerManagedBy(mgr).Named("proxy-injection").For(&configv1.Proxy{}).Complete(i)
}

// Reconcile passes a change of proxy on to the Deployments that are still there.
func (i *Installer) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for key, d := range i.deployments {
		err := i.client.Get(ctx, key, &appsv1.Deployment{})
		if err == nil {
			err = i.applyWithProxy(ctx, d)
		}
		if client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, nil
}

func (i *Installer) applyDeployment(ctx context.Context, manager string, object manifest.Object) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	d := deployment{object: object, manager: manager}
	i.deployments[client.ObjectKeyFromObject(object)] = d
	return i.applyWithProxy(ctx, d)
}

func (i *Installer) applyWithProxy(ctx context.Context, d deployment) error {
	var proxy configv1.Proxy
	if err := i.client.Get(ctx, client.ObjectKey{Name: "cluster"}, &proxy); client.IgnoreNotFound(err) != nil {
		return err
	}
	env := slices.DeleteFunc([]corev1.EnvVar{
		{Name: "HTTP_PROXY", Value: proxy.Status.HTTPProxy},
		{Name: "HTTPS_PROXY", Value: proxy.Status.HTTPSProxy},
		{Name: "NO_PROXY", Value: proxy.Status.NoProxy},
	}, func(v corev1.EnvVar) bool { return v.Value == "" })

	object := d.object.DeepCopy()
	if err := manifest.Edit(object, func(deployment *appsv1.Deployment) {
		wanted := strings.Split(deployment.Annotations[injectProxyAnnotation], ",")
		for n := range deployment.Spec.Template.Spec.Containers {
			if c := &deployment.Spec.Template.Spec.Containers[n]; d.manager == olmManager || slices.Contains(wanted, c.Name) {
				c.Env = append(c.Env, env...)
			}
		}
	}); err != nil {
		return err
	}
	return manifest.Apply(ctx, i.client, d.manager, object)
}
