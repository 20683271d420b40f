package runner

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/sandbox/loopback"
)

// Ports below this need root. They are never served, so that root sees what others do.
const firstUnprivilegedPort = 1024

type service struct {
	object    *corev1.Service
	listeners []net.Listener
}

func (s *service) close() {
	for _, listener := range s.listeners {
		listener.Close()
	}
}

// proxier listens on each Service's cluster IP, and forwards to a ready pod.
type proxier struct{ *Runner }

func (r proxier) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	object := &corev1.Service{}
	if err := r.client.Get(ctx, req.NamespacedName, object); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.services[req.NamespacedName]; old != nil {
		if equality.Semantic.DeepEqual(old.object.Spec, object.Spec) {
			return ctrl.Result{}, nil
		}
		old.close()
		delete(r.services, req.NamespacedName)
	}
	if r.closed || len(object.Spec.Selector) == 0 || !net.ParseIP(object.Spec.ClusterIP).IsLoopback() {
		return ctrl.Result{}, nil
	}

	s := &service{object: object}
	for _, port := range object.Spec.Ports {
		if port.Port < firstUnprivilegedPort {
			ctrl.LoggerFrom(ctx).Info("Not serving a port that needs root", "port", port.Port)
			continue
		}
		listener, err := net.Listen("tcp", net.JoinHostPort(object.Spec.ClusterIP, strconv.Itoa(int(port.Port))))
		if err != nil {
			s.close()
			return ctrl.Result{}, fmt.Errorf("serving port %d: %w", port.Port, err)
		}
		s.listeners = append(s.listeners, listener)
		go r.serve(listener, object, port.TargetPort)
	}
	r.services[req.NamespacedName] = s
	return ctrl.Result{}, nil
}

func (r proxier) serve(listener net.Listener, service *corev1.Service, target intstr.IntOrString) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			if address, ok := r.endpoint(service, target); ok {
				forward(conn, address)
			}
		}()
	}
}

func (r proxier) endpoint(service *corev1.Service, target intstr.IntOrString) (string, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	selector := labels.SelectorFromSet(service.Spec.Selector)
	for key, p := range r.pods {
		ready := !slices.ContainsFunc(p.containers, func(c *container) bool { return !c.ready })
		port, ok := p.port(target)
		if ok && (ready || service.Spec.PublishNotReadyAddresses) && key.Namespace == service.Namespace && selector.Matches(labels.Set(p.object.Labels)) {
			return loopback.Address(port), true
		}
	}
	return "", false
}

// forward copies both ways until either side closes.
func forward(conn net.Conn, address string) {
	backend, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer backend.Close()
	go func() {
		_, _ = io.Copy(backend, conn)
		backend.Close()
	}()
	_, _ = io.Copy(conn, backend)
}
