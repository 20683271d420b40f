// Package approver lets the Nodes of Machines with no Machine API twin join the
// cluster. It approves kubelets' certificate requests by the rules of OpenShift's
// machine-approver, and never denies one, so the two can run side by side.
package approver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const (
	// nameIndex finds Machines by the names that their Node may have.
	nameIndex = "approver.name"
	// pendingIndex holds "true" for each undecided request.
	pendingIndex = "approver.pending"

	// Approval stops while the last hour's pending requests outnumber the machines by this many.
	floodMargin = 100

	// promptly is how soon a request is approved once nothing is in its way.
	promptly = 10 * time.Second
)

// machineApproverConfig is where an admin turns off the approval of new Nodes.
var machineApproverConfig = client.ObjectKey{Namespace: "openshift-cluster-machine-approver", Name: "machine-approver-config"}

// Grants returns what the controller needs.
func Grants() components.Grants {
	rule := components.Rule
	return components.Grants{
		Cluster: []rbacv1.PolicyRule{
			rule("", "nodes", "get list watch"),
			rule("", "configmaps", "get", machineApproverConfig.Name),
			rule(certificatesv1.GroupName, "certificatesigningrequests", "list watch"),
			rule(certificatesv1.GroupName, "certificatesigningrequests/approval", "update"),
			rule(certificatesv1.GroupName, "signers", "approve", certificatesv1.KubeAPIServerClientKubeletSignerName, certificatesv1.KubeletServingSignerName),
		},
		MachineNamespace: []rbacv1.PolicyRule{
			rule(clusterv1.GroupVersion.Group, "machines", "list watch"),
			rule(mapiv1beta1.GroupName, "machines", "list watch"),
			rule("events.k8s.io", "events", "create patch"),
		},
	}
}

type reconciler struct {
	client client.Client
	reader client.Reader
	events events.EventRecorder
	clock  clock.PassiveClock
}

// Setup adds the controller to a manager whose cache holds the machines' namespace.
func Setup(mgr ctrl.Manager) error {
	r := &reconciler{client: mgr.GetClient(), reader: mgr.GetAPIReader(), events: mgr.GetEventRecorder("capibridge"), clock: clock.RealClock{}}
	if err := errors.Join(
		mgr.GetFieldIndexer().IndexField(context.Background(), &clusterv1.Machine{}, nameIndex, nodeNames),
		mgr.GetFieldIndexer().IndexField(context.Background(), &certificatesv1.CertificateSigningRequest{}, pendingIndex, pending),
	); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("approver").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 4,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, promptly),
		}).
		For(&certificatesv1.CertificateSigningRequest{}).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(r.pendingFor), builder.WithPredicates(predicate.Funcs{UpdateFunc: identityChanged})).
		Complete(r)
}

func nodeNames(object client.Object) (found []string) {
	machine := object.(*clusterv1.Machine)
	if machine.Status.NodeRef.IsDefined() {
		found = append(found, canonical(machine.Status.NodeRef.Name))
	}
	for _, address := range machine.Status.Addresses {
		if address.Type == clusterv1.MachineInternalDNS {
			found = append(found, canonical(address.Address))
		}
	}
	return found
}

func pending(object client.Object) []string {
	if len(object.(*certificatesv1.CertificateSigningRequest).Status.Conditions) > 0 {
		return nil
	}
	return []string{"true"}
}

func identityChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*clusterv1.Machine), e.ObjectNew.(*clusterv1.Machine)
	return before.Status.NodeRef != after.Status.NodeRef || !slices.Equal(before.Status.Addresses, after.Status.Addresses) ||
		!maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) ||
		!vmStarted(before).Equal(vmStarted(after))
}

// pendingFor finds the requests that came before their Machine had its addresses or its Node.
func (r *reconciler) pendingFor(ctx context.Context, machine client.Object) (requests []ctrl.Request) {
	nodes := nodeNames(machine)
	if len(nodes) == 0 {
		return nil
	}
	csrs := &certificatesv1.CertificateSigningRequestList{}
	if err := r.client.List(ctx, csrs, client.MatchingFields{pendingIndex: "true"}, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing certificate requests")
	}
	for i := range csrs.Items {
		if request, err := parse(&csrs.Items[i]); err == nil && slices.Contains(nodes, canonical(request.node)) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&csrs.Items[i])})
		}
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, key ctrl.Request) (ctrl.Result, error) {
	csr := &certificatesv1.CertificateSigningRequest{}
	if err := r.client.Get(ctx, key.NamespacedName, csr); err != nil || pending(csr) == nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	request, err := parse(csr)
	if err != nil {
		ctrl.LoggerFrom(ctx).V(4).Info("Leaving the request alone", "reason", err)
		return ctrl.Result{}, nil
	}
	machines := &clusterv1.MachineList{}
	if err := r.client.List(ctx, machines, client.MatchingFields{nameIndex: canonical(request.node)}); err != nil {
		return ctrl.Result{}, err
	}
	i := slices.IndexFunc(machines.Items, func(m clusterv1.Machine) bool { return request.isFrom(&m) })
	if i < 0 {
		return ctrl.Result{}, nil
	}
	machine := &machines.Items[i]
	if theirs, err := r.machineApproverDecides(ctx, request, machine); err != nil {
		return ctrl.Result{}, err
	} else if theirs {
		return r.lookAgain(request), nil
	}

	refusal, err := r.refusal(ctx, request, machine)
	if err != nil {
		return ctrl.Result{}, err
	}
	if refusal != "" {
		r.events.Eventf(machine, nil, corev1.EventTypeWarning, "CertificateNotApproved", "Approve", "Not approving csr/%s: %s", csr.Name, refusal)
		return r.lookAgain(request), nil
	}
	csr.Status.Conditions = append(csr.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, LastUpdateTime: metav1.NewTime(r.clock.Now()),
		Reason: "CAPIBridgeApprove", Message: "The request is from the Cluster API Machine " + machine.Name,
	})
	// A conflict means that the request has changed, which brings another reconcile.
	if err := r.client.SubResource("approval").Update(ctx, csr); err != nil {
		if apierrors.IsConflict(err) {
			return ctrl.Result{}, nil
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	r.events.Eventf(machine, nil, corev1.EventTypeNormal, "CertificateApproved", "Approve", "Approved csr/%s", csr.Name)
	return ctrl.Result{}, nil
}

// lookAgain polls, since most of what can be in a request's way has no watch. A kubelet gives
// up on a request after 15 minutes and makes another, so one that is much older can wait.
func (r *reconciler) lookAgain(request *request) ctrl.Result {
	if r.clock.Since(request.created) > 30*time.Minute {
		return ctrl.Result{RequeueAfter: 5 * time.Minute}
	}
	return ctrl.Result{RequeueAfter: promptly}
}

// WaitingNodes returns the names of the Nodes whose kubelets wait for their first certificate.
func WaitingNodes(csrs []certificatesv1.CertificateSigningRequest) (nodes []string) {
	for i := range csrs {
		if pending(&csrs[i]) == nil {
			continue
		}
		if request, err := parse(&csrs[i]); err == nil && !request.serving {
			nodes = append(nodes, canonical(request.node))
		}
	}
	return nodes
}

// machineApproverDecides is true for a Machine with a twin, unless the request is outside
// machine-approver's window, which opens when the twin is made and lasts for two hours.
func (r *reconciler) machineApproverDecides(ctx context.Context, request *request, machine *clusterv1.Machine) (bool, error) {
	if _, twinned := machine.Annotations[names.MirroredAnnotation]; !twinned {
		return false, nil
	}
	// A pool's Machines have the label and no twin, and the cluster may have no Machine API.
	twin := &mapiv1beta1.Machine{}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(machine), twin); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if _, paused := machine.Annotations[clusterv1.PausedAnnotation]; paused || request.serving {
		return true, nil
	}
	age := request.created.Sub(twin.CreationTimestamp.Time)
	return age >= 0 && age < latest, nil
}

// refusal says why a request that claims to be from the Machine is not approved.
func (r *reconciler) refusal(ctx context.Context, request *request, machine *clusterv1.Machine) (string, error) {
	nodeExists := false
	if !request.serving {
		if off, err := r.newNodesOff(ctx); off || err != nil {
			return "configmap " + machineApproverConfig.String() + " turns off the approval of new Nodes", err
		}
		// Uncached: approving for a Node that exists would hand out its identity.
		err := r.reader.Get(ctx, client.ObjectKey{Name: request.node}, &corev1.Node{})
		if client.IgnoreNotFound(err) != nil {
			return "", err
		}
		nodeExists = err == nil
	}
	if broken := request.check(machine, nodeExists); broken != nil {
		return broken.Error(), nil //nolint:nilerr // A broken rule is the answer.
	}
	return r.flood(ctx)
}

func (r *reconciler) newNodesOff(ctx context.Context) (bool, error) {
	stored := &corev1.ConfigMap{}
	if err := r.reader.Get(ctx, machineApproverConfig, stored); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	var config struct {
		NodeClientCert struct {
			Disabled bool `json:"disabled"`
		} `json:"nodeClientCert"`
	}
	if err := yaml.Unmarshal([]byte(stored.Data["config.yaml"]), &config); err != nil {
		return false, fmt.Errorf("configmap %s, key config.yaml: %w", machineApproverConfig, err)
	}
	return config.NodeClientCert.Disabled, nil
}

func (r *reconciler) flood(ctx context.Context) (string, error) {
	csrs := &certificatesv1.CertificateSigningRequestList{}
	if err := r.client.List(ctx, csrs, client.MatchingFields{pendingIndex: "true"}, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	recent := 0
	for i := range csrs.Items {
		csr := &csrs.Items[i]
		forKubelet := csr.Spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName || csr.Spec.SignerName == certificatesv1.KubeletServingSignerName
		if forKubelet && r.clock.Since(csr.CreationTimestamp.Time) < time.Hour {
			recent++
		}
	}
	if recent <= floodMargin {
		return "", nil
	}
	machines, nodes := &clusterv1.MachineList{}, &corev1.NodeList{}
	if err := errors.Join(r.client.List(ctx, machines, client.UnsafeDisableDeepCopy), r.client.List(ctx, nodes, client.UnsafeDisableDeepCopy)); err != nil {
		return "", err
	}
	if limit := max(len(machines.Items), len(nodes.Items)) + floodMargin; recent > limit {
		return fmt.Sprintf("%d kubelets' requests are pending, which is over the limit of %d: delete the stray ones", recent, limit), nil
	}
	return "", nil
}
