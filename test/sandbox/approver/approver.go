// Package approver simulates OpenShift's machine-approver, which admits only
// the Nodes of Machine API Machines.
package approver

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/capibridge/capibridge/test/sandbox/guest"
)

// Reason is on the approvals that this approver makes.
const Reason = "NodeCSRApprove"

const (
	nodeUserPrefix = "system:node:"
	nodeIndex      = "node"
	// A client request must be made within this span of its Machine's creation.
	earliest, latest = -10 * time.Second, 2 * time.Hour
)

type approver struct {
	client client.Client
}

// Setup adds the approver to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager) error {
	a := &approver{client: mgr.GetClient()}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &mapiv1beta1.Machine{}, nodeIndex, nodeNames); err != nil {
		return err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &certificatesv1.CertificateSigningRequest{}, nodeIndex, func(o client.Object) []string {
		if _, node := pending(o.(*certificatesv1.CertificateSigningRequest)); node != "" {
			return []string{node}
		}
		return nil
	}); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).Named("machine-approver").
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		For(&certificatesv1.CertificateSigningRequest{}).
		Watches(&mapiv1beta1.Machine{}, handler.EnqueueRequestsFromMapFunc(a.onMachine)).
		Complete(a)
}

// nodeNames lists the Nodes that a Machine could vouch for.
func nodeNames(o client.Object) []string {
	machine := o.(*mapiv1beta1.Machine)
	names := addresses(machine, corev1.NodeInternalDNS)
	if ref := machine.Status.NodeRef; ref != nil {
		names = append(names, ref.Name)
	}
	return names
}

func addresses(machine *mapiv1beta1.Machine, kinds ...corev1.NodeAddressType) (found []string) {
	for _, address := range machine.Status.Addresses {
		if slices.Contains(kinds, address.Type) {
			found = append(found, strings.ToLower(strings.TrimSuffix(address.Address, ".")))
		}
	}
	return found
}

// pending parses a kubelet's request that nobody has ruled on. For any other, node is "".
func pending(csr *certificatesv1.CertificateSigningRequest) (request *x509.CertificateRequest, node string) {
	block, _ := pem.Decode(csr.Spec.Request)
	if len(csr.Status.Conditions) > 0 || block == nil {
		return nil, ""
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil || !strings.HasPrefix(request.Subject.CommonName, nodeUserPrefix) {
		return nil, ""
	}
	return request, strings.TrimPrefix(request.Subject.CommonName, nodeUserPrefix)
}

func (a *approver) onMachine(ctx context.Context, machine client.Object) (requests []ctrl.Request) {
	for _, node := range nodeNames(machine) {
		var list certificatesv1.CertificateSigningRequestList
		if err := a.client.List(ctx, &list, client.MatchingFields{nodeIndex: node}); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Listing a Machine's certificate requests")
		}
		for i := range list.Items {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
		}
	}
	return requests
}

func (a *approver) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	csr := &certificatesv1.CertificateSigningRequest{}
	if err := a.client.Get(ctx, req.NamespacedName, csr); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	request, node := pending(csr)
	if node == "" {
		return ctrl.Result{}, nil
	}
	var machines mapiv1beta1.MachineList
	if err := a.client.List(ctx, &machines, client.MatchingFields{nodeIndex: node}); err != nil {
		return ctrl.Result{}, err
	}
	nodeExists := !apierrors.IsNotFound(a.client.Get(ctx, client.ObjectKey{Name: node}, &corev1.Node{}))
	if !slices.ContainsFunc(machines.Items, func(machine mapiv1beta1.Machine) bool {
		return !nodeExists && admitsClient(&machine, csr) || admitsServer(&machine, csr, request, node)
	}) {
		return ctrl.Result{}, nil
	}
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: Reason, Message: "Approved by the simulated machine-approver",
	}}
	return ctrl.Result{}, client.IgnoreNotFound(a.client.SubResource("approval").Update(ctx, csr))
}

func admitsClient(machine *mapiv1beta1.Machine, csr *certificatesv1.CertificateSigningRequest) bool {
	age := csr.CreationTimestamp.Sub(machine.CreationTimestamp.Time)
	return csr.Spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName &&
		csr.Spec.Username == guest.BootstrapUser &&
		machine.Status.NodeRef == nil && age >= earliest && age <= latest
}

func admitsServer(machine *mapiv1beta1.Machine, csr *certificatesv1.CertificateSigningRequest, request *x509.CertificateRequest, node string) bool {
	if csr.Spec.SignerName != certificatesv1.KubeletServingSignerName ||
		csr.Spec.Username != request.Subject.CommonName || !slices.Contains(csr.Spec.Groups, "system:nodes") ||
		machine.Status.NodeRef == nil || machine.Status.NodeRef.Name != node {
		return false
	}
	for _, name := range request.DNSNames {
		if !slices.Contains(addresses(machine, corev1.NodeInternalDNS, corev1.NodeExternalDNS, corev1.NodeHostName), name) {
			return false
		}
	}
	for _, ip := range request.IPAddresses {
		if !slices.Contains(addresses(machine, corev1.NodeInternalIP, corev1.NodeExternalIP), ip.String()) {
			return false
		}
	}
	return true
}
