// Package guest simulates what runs inside a VM: a kubelet that asks for its
// certificates, registers a Node and pretends to run pods.
package guest

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"strings"
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/capibridge/capibridge/test/sandbox/pki"
)

// The account whose token the machine-config server gives to a new machine.
const (
	BootstrapNamespace = "openshift-machine-config-operator"
	BootstrapAccount   = "node-bootstrapper"
	BootstrapUser      = "system:serviceaccount:" + BootstrapNamespace + ":" + BootstrapAccount
)

// readinessGap is how long after its last change a Node waits to turn Ready. The
// Machine API learns of readiness by a timestamp in whole seconds, so it misses
// a second change within one, which a real kubelet is too slow to make.
const readinessGap = 1100 * time.Millisecond

const vmLabel = "sandbox.capibridge.openshift.io/vm"

// VM is what a guest can see of its virtual machine.
type VM struct {
	UUID, Name string
	Addresses  []string
	UserData   []byte
}

// Guests runs the guests of all VMs.
type Guests struct {
	client client.Client
	reader client.Reader
	config *rest.Config
	// cloudController says whether Nodes get a provider ID. On platform None nothing sets one.
	cloudController bool
	wake            chan event.TypedGenericEvent[string]

	mu     sync.Mutex
	guests map[string]*guest
}

type guest struct {
	vm       VM
	identity identity

	// Guests.mu guards these two.
	on, hung bool

	// Only the guest's own reconcile uses these.
	registered, uninitialized, serving bool
	reported                           corev1.ConditionStatus
	changed                            time.Time
}

// Setup adds the guests to a manager. Pods for which isProcess is true are left to the runner.
func Setup(ctx context.Context, mgr ctrl.Manager, cloudController bool, isProcess func(*corev1.Pod) bool) (*Guests, error) {
	g := &Guests{
		client: mgr.GetClient(), reader: mgr.GetAPIReader(), config: mgr.GetConfig(), cloudController: cloudController,
		wake: make(chan event.TypedGenericEvent[string], 1024), guests: map[string]*guest{},
	}
	request := func(uuid string) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: types.NamespacedName{Name: uuid}}}
	}
	err := ctrl.NewControllerManagedBy(mgr).Named("guest").
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		WatchesRawSource(source.TypedChannel(g.wake, handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, uuid string) []ctrl.Request {
			return request(uuid)
		}))).
		Watches(&certificatesv1.CertificateSigningRequest{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, csr client.Object) []ctrl.Request {
			return request(csr.GetLabels()[vmLabel])
		})).
		Complete(g)
	if err != nil {
		return nil, err
	}
	return g, setupPods(ctx, mgr, isProcess)
}

// Boot starts a VM's guest. One that never learns a hostname never joins.
func (g *Guests) Boot(ctx context.Context, vm VM) {
	identity, ok := identify(vm)
	if !ok {
		return
	}
	g.mu.Lock()
	if g.guests[vm.UUID] == nil {
		g.guests[vm.UUID] = &guest{vm: vm, identity: identity}
	}
	g.mu.Unlock()
	g.change(ctx, func(guest *guest) bool { return guest.vm.UUID == vm.UUID }, func(guest *guest) { guest.on = true })
}

// PowerOff stops a VM's guest. Its Node stays, and stops being Ready.
func (g *Guests) PowerOff(ctx context.Context, uuid string) {
	g.change(ctx, func(guest *guest) bool { return guest.vm.UUID == uuid }, func(guest *guest) { guest.on = false })
}

// SetHung hangs or revives a Node's kubelet, and says whether there is such a guest.
func (g *Guests) SetHung(ctx context.Context, node string, hung bool) bool {
	return g.change(ctx, func(guest *guest) bool { return guest.identity.hostname == node }, func(guest *guest) { guest.hung = hung })
}

func (g *Guests) change(ctx context.Context, match func(*guest) bool, apply func(*guest)) bool {
	var changed []string
	g.mu.Lock()
	for uuid, guest := range g.guests {
		if match(guest) {
			apply(guest)
			changed = append(changed, uuid)
		}
	}
	g.mu.Unlock()
	for _, uuid := range changed {
		select {
		case g.wake <- event.TypedGenericEvent[string]{Object: uuid}:
		case <-ctx.Done():
		}
	}
	return len(changed) > 0
}

// Reconcile takes one guest as far as it can go. Its Node is Ready only once
// both certificates are issued, so that a test cannot overlook the second.
func (g *Guests) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	g.mu.Lock()
	guest := g.guests[req.Name]
	alive := guest != nil && guest.on && !guest.hung
	g.mu.Unlock()

	if !alive {
		if guest == nil || !guest.registered {
			return ctrl.Result{}, nil
		}
		return ctrl.Result{}, g.report(ctx, guest, corev1.ConditionUnknown)
	}
	if !guest.registered {
		if issued, err := g.certificate(ctx, guest, certificatesv1.KubeAPIServerClientKubeletSignerName); !issued {
			return ctrl.Result{}, err
		}
		if err := g.register(ctx, guest); err != nil {
			return ctrl.Result{}, err
		}
		guest.registered = true
	}
	if guest.uninitialized {
		if err := g.initializeLate(ctx, guest); err != nil {
			return ctrl.Result{}, err
		} else if guest.uninitialized {
			return ctrl.Result{RequeueAfter: time.Second}, nil
		}
	}
	if !guest.serving {
		if issued, err := g.certificate(ctx, guest, certificatesv1.KubeletServingSignerName); !issued {
			return ctrl.Result{}, err
		}
		guest.serving, guest.changed = true, time.Now()
	}
	if wait := time.Until(guest.changed.Add(readinessGap)); wait > 0 {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	return ctrl.Result{}, g.report(ctx, guest, corev1.ConditionTrue)
}

// certificate asks for one of the kubelet's certificates, and says whether it has been issued.
func (g *Guests) certificate(ctx context.Context, guest *guest, signer string) (bool, error) {
	user := "system:node:" + guest.identity.hostname
	template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: user, Organization: []string{"system:nodes"}}}
	kind, usage := "client", certificatesv1.UsageClientAuth
	requester := rest.ImpersonationConfig{UserName: BootstrapUser}
	if signer == certificatesv1.KubeletServingSignerName {
		kind, usage = "serving", certificatesv1.UsageServerAuth
		requester = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:nodes"}}
		template.DNSNames = []string{guest.identity.hostname}
		template.IPAddresses = []net.IP{net.ParseIP(guest.vm.Addresses[0])}
	}

	csr := &certificatesv1.CertificateSigningRequest{}
	name := strings.ToLower("csr-" + kind + "-" + guest.vm.UUID)
	if err := g.client.Get(ctx, client.ObjectKey{Name: name}, csr); !apierrors.IsNotFound(err) {
		return err == nil && len(csr.Status.Certificate) > 0, err
	}

	request, err := pki.Request(template)
	if err != nil {
		return false, err
	}
	// Impersonation gives the request a kubelet's identity and permissions without a connection for each guest.
	config := rest.CopyConfig(g.config)
	config.Impersonate = requester
	api, err := certificatesclient.NewForConfig(config)
	if err != nil {
		return false, err
	}
	_, err = api.CertificateSigningRequests().Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{vmLabel: guest.vm.UUID}},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: signer, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, usage},
		},
	}, metav1.CreateOptions{})
	return false, client.IgnoreAlreadyExists(err)
}
