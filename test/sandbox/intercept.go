package sandbox

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/test/sandbox/runner"
)

// Write is a change that the operator has made, and not yet heard the result of.
type Write struct {
	Method, Path string
}

func (w Write) String() string { return w.Method + " " + w.Path }

// interceptor is a proxy between the components and the API server.
type interceptor struct {
	url   string
	proxy *httputil.ReverseProxy
	// senders names the component behind each Authorization header.
	senders  sync.Map
	lags     lags
	failures failures
	// unready keeps requests from an API server that is starting, as a cluster's load balancer
	// does. Until it has read its RBAC objects, it would deny them all.
	unready atomic.Bool
	// kill returns once the operator is dead and free to restart.
	kill func()

	// writing lets one write through at a time while there is a hook, so that none is under way at a kill.
	writing sync.Mutex

	mu    sync.Mutex
	hook  func(Write) bool
	kills int
}

// OnOperatorWrite calls hook after each write that the operator makes, one at a
// time, before the operator sees the reply. If it returns true, the operator is
// killed there and restarts. Leases, events, reviews, dry runs and failed writes
// do not count. A nil hook ends this.
func (s *Sandbox) OnOperatorWrite(hook func(Write) (kill bool)) error {
	if s.interceptor == nil {
		return errors.New("watching the operator's writes needs the option Intercept")
	}
	s.interceptor.mu.Lock()
	defer s.interceptor.mu.Unlock()
	s.interceptor.hook = hook
	return nil
}

// connectPod gives a pod a token of its own account's.
func (s *Sandbox) connectPod(ctx context.Context, pod *corev1.Pod) (*rest.Config, error) {
	config, err := s.ServiceAccount(ctx, pod.Namespace, pod.Spec.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	component := runner.Binary(&pod.Spec.Containers[0])
	s.podAccounts.Store(podAccount{component, "system:serviceaccount:" + pod.Namespace + ":" + pod.Spec.ServiceAccountName}, nil)
	s.intercept(config, component)
	return config, nil
}

// intercept sends a component's requests through the interceptor, if there is one.
func (s *Sandbox) intercept(config *rest.Config, component string) {
	if s.interceptor != nil {
		config.Host = s.interceptor.url
		s.interceptor.senders.Store("Bearer "+config.BearerToken, component)
	}
}

func (s *Sandbox) startInterceptor() error {
	target, err := url.Parse(s.Config.Host)
	if err != nil {
		return err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(s.Config))
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(s.plane.Serving.Cert, s.plane.Serving.Key)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// Every kill breaks connections, which is not worth a message.
	quiet := log.New(io.Discard, "", 0)
	s.interceptor = &interceptor{
		url:   "https://" + listener.Addr().String(),
		proxy: &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport, ErrorLog: quiet},
		kill: func() {
			if err := errors.Join(s.StopComponent(s.ctx, Operator), s.ResumeComponent(Operator)); err != nil {
				s.log.Error(err, "Killing the operator")
			}
		},
	}
	server := &http.Server{Handler: s.interceptor, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, ErrorLog: quiet}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	s.onClose(func() { server.Close() })
	return nil
}

func (i *interceptor) state() (hook func(Write) bool, kills int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.hook, i.kills
}

func (i *interceptor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if i.unready.Load() {
		http.Error(w, "no API server is ready", http.StatusServiceUnavailable)
		return
	}
	hook, killsOnArrival := i.state()
	stored, _ := i.senders.Load(r.Header.Get("Authorization"))
	sender, _ := stored.(string)
	if r.URL.Query().Get("watch") == "true" {
		w = i.lags.around(w, r, sender)
	} else if i.failures.serve(w, r, sender, i.proxy) {
		return
	}
	if hook == nil || sender != Operator || !counts(r) {
		i.proxy.ServeHTTP(w, r)
		return
	}
	i.writing.Lock()
	defer i.writing.Unlock()
	if _, kills := i.state(); kills != killsOnArrival {
		return // Its sender is dead.
	}
	proxy := *i.proxy
	proxy.ModifyResponse = func(response *http.Response) error {
		if hook, _ := i.state(); hook != nil && response.StatusCode < http.StatusMultipleChoices && hook(Write{r.Method, r.URL.Path}) {
			i.kill()
			i.mu.Lock()
			defer i.mu.Unlock()
			i.kills++
		}
		return nil
	}
	proxy.ServeHTTP(w, r)
}

func counts(r *http.Request) bool {
	for _, ignored := range []string{"/apis/coordination.k8s.io/", "/apis/events.k8s.io/", "/apis/authentication.k8s.io/", "/apis/authorization.k8s.io/"} {
		if strings.HasPrefix(r.URL.Path, ignored) {
			return false
		}
	}
	// In the core group, a path goes /api/v1/namespaces/NAMESPACE/RESOURCE/NAME/SUBRESOURCE.
	parts := strings.Split(r.URL.Path, "/")
	if len(parts) > 5 && parts[1] == "api" && (parts[5] == "events" || len(parts) > 7 && parts[7] == "token") {
		return false
	}
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun")
}
