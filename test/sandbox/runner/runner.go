// Package runner is the kubelet and kube-proxy for pods that really run: each
// container becomes a local process, with its own account's token, its volumes
// as directories and its ports moved to free ones.
//
// A container whose command is /usr/bin/NAME runs NAME from the directory that
// its image maps to. That name, its binary, is how the methods here refer to it.
package runner

import (
	"context"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/capibridge/capibridge/test/sandbox/guest"
	"github.com/capibridge/capibridge/test/sandbox/loopback"
)

// How often a pod is probed: quickly until it is ready, so that tests need not wait.
const (
	startingPeriod = 150 * time.Millisecond
	readyPeriod    = 3 * time.Second
)

// Options configures a Runner.
type Options struct {
	// Dir holds the pods' files, and Logs a file NAME.log for each binary.
	Dir, Logs string
	// BinDir stands for every image that AddImage has not named.
	BinDir string
	Ports  *loopback.Block
	// InClusterOnly names a binary that, unless a flag gives its namespace, elects a
	// leader only if it finds that in a pod's files. Where those cannot be faked, it elects none.
	InClusterOnly string
	// Connect returns the connection that a pod is given.
	Connect func(context.Context, *corev1.Pod) (*rest.Config, error)
}

// Runner runs pods as processes.
type Runner struct {
	options Options
	client  client.Client
	wake    chan event.GenericEvent

	// mu also guards each container's process and readiness.
	mu       sync.Mutex
	pods     map[types.NamespacedName]*pod
	images   map[string]string
	args     map[string][]string
	held     map[string]bool
	services map[types.NamespacedName]*service
	closed   bool
}

// Setup adds a Runner to a manager.
func Setup(mgr ctrl.Manager, options Options) (*Runner, error) {
	r := &Runner{
		options: options, client: mgr.GetClient(), wake: make(chan event.GenericEvent, 64),
		pods: map[types.NamespacedName]*pod{}, services: map[types.NamespacedName]*service{},
		images: map[string]string{}, args: map[string][]string{}, held: map[string]bool{},
	}
	neighbours := handler.EnqueueRequestsFromMapFunc(r.podsBeside)
	if err := ctrl.NewControllerManagedBy(mgr).Named("runner").
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		For(&corev1.Pod{}).Watches(&corev1.Secret{}, neighbours).Watches(&corev1.ConfigMap{}, neighbours).
		WatchesRawSource(source.Channel(r.wake, &handler.EnqueueRequestForObject{})).
		Complete(r); err != nil {
		return nil, err
	}
	if err := setupEndpoints(mgr); err != nil {
		return nil, err
	}
	return r, ctrl.NewControllerManagedBy(mgr).Named("service-proxy").For(&corev1.Service{}).Complete(proxier{r})
}

// IsProcess says whether a pod really runs. The others are only simulated.
func IsProcess(pod *corev1.Pod) bool { return Binary(&pod.Spec.Containers[0]) != "" }

// Binary returns the name of the program that a container runs, or "" if it is only simulated.
func Binary(container *corev1.Container) string {
	if len(container.Command) == 0 || !strings.HasPrefix(container.Command[0], "/usr/bin/") {
		return ""
	}
	return path.Base(container.Command[0])
}

// AddImage says which directory holds an image's binaries. With "", the image cannot be pulled.
func (r *Runner) AddImage(image, binDir string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.images[image] = binDir
}

// SetArgs adds arguments to a binary's later runs.
func (r *Runner) SetArgs(binary string, args []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.args[binary] = args
}

// Stop sends SIGKILL to every process of a binary, and starts none until Resume.
func (r *Runner) Stop(binary string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held[binary] = true
	r.eachContainer(binary, func(_ *pod, c *container) {
		if c.process != nil {
			c.stoppedOnPurpose, c.ready = true, false
			c.process.Kill()
		}
	})
}

// Resume undoes Stop.
func (r *Runner) Resume(binary string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.held, binary)
	r.eachContainer(binary, func(p *pod, _ *container) { r.notify(p) })
}

// Instance is a running container.
type Instance struct {
	Pod   types.NamespacedName
	PID   int
	Ready bool
	// Args is the command line as it was rewritten.
	Args []string
	// Ports maps the name of each declared port to its address.
	Ports map[string]string
}

// Instances lists the running processes of a binary.
func (r *Runner) Instances(binary string) (instances []Instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.eachContainer(binary, func(p *pod, c *container) {
		if c.process == nil || c.process.Err() != nil {
			return
		}
		instance := Instance{Pod: client.ObjectKeyFromObject(p.object), PID: c.process.PID(), Ready: c.ready, Args: c.args, Ports: map[string]string{}}
		for _, port := range c.spec.Ports {
			instance.Ports[port.Name] = loopback.Address(p.ports[port.ContainerPort])
		}
		instances = append(instances, instance)
	})
	return instances
}

// Close kills every process and stops serving every Service.
func (r *Runner) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, p := range r.pods {
		for _, c := range p.containers {
			if c.process != nil {
				c.process.Kill()
			}
		}
	}
	for _, s := range r.services {
		s.close()
	}
}

func (r *Runner) eachContainer(binary string, visit func(*pod, *container)) {
	for _, p := range r.pods {
		for _, c := range p.containers {
			if Binary(c.spec) == binary {
				visit(p, c)
			}
		}
	}
}

// notify never blocks. Pods are also polled, so a lost wake-up costs only time.
func (r *Runner) notify(p *pod) {
	select {
	case r.wake <- event.GenericEvent{Object: p.object}:
	default:
	}
}

func (r *Runner) podsBeside(_ context.Context, object client.Object) (requests []ctrl.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range r.pods {
		if key.Namespace == object.GetNamespace() {
			requests = append(requests, ctrl.Request{NamespacedName: key})
		}
	}
	return requests
}

// Reconcile keeps one pod's processes running, and its status true.
func (r *Runner) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	object := &corev1.Pod{}
	err := r.client.Get(ctx, req.NamespacedName, object)
	gone := apierrors.IsNotFound(err)
	if err != nil && !gone {
		return ctrl.Result{}, err
	}

	r.mu.Lock()
	p := r.pods[req.NamespacedName]
	r.mu.Unlock()
	if p != nil && (gone || p.object.UID != object.UID || object.DeletionTimestamp != nil) {
		if err := r.remove(p, object.DeletionGracePeriodSeconds); err != nil {
			return ctrl.Result{}, err
		}
		p = nil
	}
	switch {
	case gone || object.Spec.NodeName == "" || !IsProcess(object):
		return ctrl.Result{}, nil
	case object.DeletionTimestamp != nil:
		return ctrl.Result{}, client.IgnoreNotFound(r.client.Delete(ctx, object, client.GracePeriodSeconds(0), client.Preconditions{UID: &object.UID}))
	case p == nil:
		if p, err = r.admit(ctx, object); err != nil {
			return ctrl.Result{}, err
		}
	}

	before := object.DeepCopy()
	ready := r.sync(ctx, p, object)
	guest.SetPodReady(object, ready)
	if !equality.Semantic.DeepEqual(before.Status, object.Status) {
		if err := r.client.Status().Patch(ctx, object, client.StrategicMergeFrom(before)); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	if ready {
		return ctrl.Result{RequeueAfter: readyPeriod}, nil
	}
	return ctrl.Result{RequeueAfter: startingPeriod}, nil
}

// remove ends a pod's processes as a kubelet does: SIGTERM, and SIGKILL after the grace period.
func (r *Runner) remove(p *pod, graceSeconds *int64) error {
	var grace time.Duration
	if graceSeconds != nil {
		grace = time.Duration(*graceSeconds) * time.Second
	}
	for _, c := range p.containers {
		r.mu.Lock()
		c.ready = false
		running := c.process
		r.mu.Unlock()
		if running != nil {
			running.Terminate(grace)
		}
	}
	r.mu.Lock()
	delete(r.pods, client.ObjectKeyFromObject(p.object))
	r.mu.Unlock()
	return os.RemoveAll(p.dir)
}
