package runner

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/sandbox/controlplane"
	"github.com/capibridge/capibridge/test/sandbox/loopback"
	"github.com/capibridge/capibridge/test/sandbox/process"
)

// A kubelet backs off for minutes. Tests cannot wait that long for a repair to show.
const maxBackoff = 8 * time.Second

// As in a kubelet, probes do not verify certificates. The timeout allows for a busy machine.
var prober = &http.Client{
	Timeout:   20 * time.Second,
	Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

type pod struct {
	// object is the pod as it was first seen on a Node.
	object *corev1.Pod
	dir    string
	// ports maps each declared port to the one that is really used.
	ports      map[int32]int
	containers []*container
	// volumes holds the files that were last written to each volume.
	volumes map[string]files
}

type container struct {
	spec *corev1.Container

	// Runner.mu guards these.
	process          *process.Process
	args             []string
	ready            bool
	stoppedOnPurpose bool

	started, retryAt time.Time
	wasReady         bool
	livenessFailures int32
	crashes, starts  int32
	lastExit         *corev1.ContainerStateTerminated
}

func (p *pod) kubeconfig() string { return filepath.Join(p.dir, "kubeconfig") }

// port finds where a port that is given by name or number was moved to.
func (p *pod) port(target intstr.IntOrString) (int, bool) {
	for _, c := range p.containers {
		for _, port := range c.spec.Ports {
			if target == intstr.FromString(port.Name) || target.Type == intstr.Int && target.IntVal == port.ContainerPort {
				return p.ports[port.ContainerPort], true
			}
		}
	}
	return 0, false
}

func (r *Runner) admit(ctx context.Context, object *corev1.Pod) (*pod, error) {
	object = object.DeepCopy()
	p := &pod{object: object, dir: filepath.Join(r.options.Dir, string(object.UID)), ports: map[int32]int{}, volumes: map[string]files{}}
	config, err := r.options.Connect(ctx, object)
	if err != nil {
		return nil, err
	}
	if err := controlplane.WriteKubeconfig(p.kubeconfig(), config, object.Namespace); err != nil {
		return nil, err
	}
	for i := range object.Spec.Containers {
		spec := &object.Spec.Containers[i]
		p.containers = append(p.containers, &container{spec: spec})
		for _, port := range spec.Ports {
			if p.ports[port.ContainerPort], err = r.options.Ports.Port(); err != nil {
				return nil, err
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pods[client.ObjectKeyFromObject(object)] = p
	return p, nil
}

// sync updates a pod's volumes and containers, and writes what it finds into object's status.
func (r *Runner) sync(ctx context.Context, p *pod, object *corev1.Pod) (ready bool) {
	mountErr := r.syncVolumes(ctx, p)
	ready = true
	object.Status.Phase, object.Status.ContainerStatuses = corev1.PodRunning, nil
	for _, c := range p.containers {
		status := corev1.ContainerStatus{Name: c.spec.Name, Image: c.spec.Image}
		r.reap(c)
		if status.State.Waiting = r.ensureStarted(ctx, p, c, mountErr); status.State.Waiting == nil {
			status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(c.started).Rfc3339Copy()}
			status.Ready = r.probe(ctx, p, c)
		}
		status.RestartCount, status.LastTerminationState.Terminated = max(0, c.starts-1), c.lastExit
		if c.starts == 0 {
			object.Status.Phase = corev1.PodPending
		}
		ready = ready && status.Ready
		object.Status.ContainerStatuses = append(object.Status.ContainerStatuses, status)
	}
	return ready
}

// reap records the exit of a container's process. As in a kubelet, the first restart is immediate.
func (r *Runner) reap(c *container) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.process == nil || c.process.Err() == nil {
		return
	}
	c.lastExit = &corev1.ContainerStateTerminated{
		ExitCode: int32(c.process.ExitCode()), Reason: "Error",
		StartedAt: metav1.NewTime(c.started).Rfc3339Copy(), FinishedAt: metav1.Now().Rfc3339Copy(),
	}
	if c.lastExit.ExitCode == 0 {
		c.lastExit.Reason = "Completed"
	}
	if c.stoppedOnPurpose || time.Since(c.started) > 2*maxBackoff {
		c.crashes = 0
	}
	c.retryAt = time.Now().Add(min(time.Duration(c.crashes)*time.Second, maxBackoff))
	if !c.stoppedOnPurpose {
		c.crashes++
	}
	c.process, c.ready, c.stoppedOnPurpose = nil, false, false
}

// ensureStarted returns nil once the container has a process, and otherwise why it has none.
func (r *Runner) ensureStarted(ctx context.Context, p *pod, c *container, mountErr error) *corev1.ContainerStateWaiting {
	if c.process != nil {
		return nil
	}
	if mountErr != nil {
		return &corev1.ContainerStateWaiting{Reason: "ContainerCreating", Message: mountErr.Error()}
	}
	args, env, err := r.commandLine(ctx, p, c.spec)
	if err != nil {
		return &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: err.Error()}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	binary := Binary(c.spec)
	binDir, known := r.images[c.spec.Image]
	switch {
	case r.closed || r.held[binary] || time.Now().Before(c.retryAt):
		return &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off restarting failed container " + c.spec.Name}
	case !known:
		binDir = r.options.BinDir
	case binDir == "":
		return &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q", c.spec.Image)}
	}
	spec := process.Spec{Path: filepath.Join(binDir, binary), Args: append(args, r.args[binary]...), Env: env, Log: filepath.Join(r.options.Logs, binary+".log")}
	switch {
	case binary != r.options.InClusterOnly || slices.Contains(args, "--leader-elect-namespace="+p.object.Namespace):
	case process.CanFakePod():
		spec.PodNamespace = p.object.Namespace
	default:
		spec.Args = append(spec.Args, "--leader-elect=false")
	}
	started, err := process.Start(spec)
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("%s has no %s; run make build", binDir, binary)
	}
	if err != nil {
		return &corev1.ContainerStateWaiting{Reason: "CreateContainerError", Message: err.Error()}
	}
	c.process, c.args, c.started, c.wasReady, c.livenessFailures = started, spec.Args, time.Now(), false, 0
	c.starts++
	go func() {
		<-started.Done()
		r.notify(p)
	}()
	return nil
}

// probe says whether a container is ready. Its liveness counts only once it
// has been, since startup can take any time on a busy machine.
func (r *Runner) probe(ctx context.Context, p *pod, c *container) bool {
	ready := p.passes(ctx, c.spec.ReadinessProbe)
	if liveness := c.spec.LivenessProbe; c.wasReady && liveness != nil {
		c.livenessFailures++
		if p.passes(ctx, liveness) {
			c.livenessFailures = 0
		}
		if c.livenessFailures >= liveness.FailureThreshold {
			c.process.Terminate(maxBackoff)
		}
	}
	c.wasReady = c.wasReady || ready
	r.mu.Lock()
	defer r.mu.Unlock()
	c.ready = ready && c.process.Err() == nil
	return c.ready
}

// passes runs an HTTP probe. There is no container to run another kind in, so those pass.
func (p *pod) passes(ctx context.Context, probe *corev1.Probe) bool {
	if probe == nil || probe.HTTPGet == nil {
		return true
	}
	port, ok := p.port(probe.HTTPGet.Port)
	if !ok {
		return false
	}
	url := strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + loopback.Address(port) + probe.HTTPGet.Path
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := prober.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}
