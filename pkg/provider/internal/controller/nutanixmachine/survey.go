package nutanixmachine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// survey is an uncached look at who holds each VM.
type survey struct {
	// holders are keyed by the VM's UUID.
	holders map[string][]holder
	// deleting has the NutanixMachines that are being deleted.
	deleting map[types.UID]metav1.ObjectMeta
	// terminating is what is being deleted around the machines of the namespace.
	terminating deletion.Terminating
}

// holder is a NutanixMachine, or a Machine of the Machine API, that names a VM.
type holder struct {
	metav1.ObjectMeta
	machineAPI bool
	// confirmed means that the provider has accepted the NutanixMachine's claim.
	confirmed bool
}

func (h holder) String() string {
	if h.machineAPI {
		return "Machine API Machine " + h.Namespace + "/" + h.Name
	}
	return "NutanixMachine " + h.Namespace + "/" + h.Name
}

// A survey lists every machine, so in a scale-down it waits a moment for the other deletions.
const gatherPerDeletion, maxGather = 20 * time.Millisecond, 200 * time.Millisecond

// survey may be shared with other machines, but began after the call.
func (r *Reconciler) survey(ctx context.Context, namespace string) (*survey, error) {
	others := max(r.deleting.Load()-1, 0)
	return r.surveys.ReadAfter(min(time.Duration(others)*gatherPerDeletion, maxGather), namespace, func() (*survey, error) { return r.takeSurvey(ctx, namespace) })
}

func (r *Reconciler) takeSurvey(ctx context.Context, namespace string) (*survey, error) {
	s := &survey{holders: map[string][]holder{}, deleting: map[types.UID]metav1.ObjectMeta{}}
	var nutanixMachines infrav1.NutanixMachineList
	if err := r.Live.List(ctx, &nutanixMachines, client.InNamespace(r.Namespace)); err != nil {
		return nil, readFailed("NutanixMachines", err)
	}
	for i := range nutanixMachines.Items {
		m := &nutanixMachines.Items[i]
		s.add(cmp.Or(m.Status.VMUUID, vm.ParseProviderID(m.Spec.ProviderID)), holder{ObjectMeta: m.ObjectMeta, confirmed: m.Status.VMUUID != ""})
		if m.ManagedFields = nil; !m.DeletionTimestamp.IsZero() {
			s.deleting[m.UID] = m.ObjectMeta
		}
	}
	var machines mapiv1beta1.MachineList
	if err := r.Live.List(ctx, &machines, client.InNamespace(r.Namespace)); err != nil && !isAbsent(err) {
		return nil, readFailed("the Machine API's Machines", err)
	}
	for i := range machines.Items {
		m := &machines.Items[i]
		s.add(vm.ParseProviderID(ptr.Deref(m.Spec.ProviderID, "")), holder{ObjectMeta: m.ObjectMeta, machineAPI: true})
	}
	var err error
	if s.terminating, err = deletion.ReadTerminating(ctx, r.Live, r.Live, namespace); err != nil {
		return nil, readFailed("CRDs and the namespace", err)
	}
	return s, nil
}

func (s *survey) add(uuid string, h holder) {
	if uuid != "" {
		h.ManagedFields, h.Labels, h.Annotations = nil, nil, nil
		s.holders[uuid] = append(s.holders[uuid], h)
	}
}

// readFailed reports a failed read, which allows nothing.
func readFailed(what string, err error) error {
	return vm.Waiting(infrav1.CheckFailedReason, recheckUnread, "nothing is done to the VM until the provider can read %s: %v", what, err)
}

// isAbsent says whether an object, or its whole kind, does not exist. Forbidden is a failed read.
func isAbsent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// nodeOf returns the VM's Node, if that is in the cluster that the provider runs in.
// Its likely name spares a list of all Nodes.
func (r *Reconciler) nodeOf(ctx context.Context, uuid, likelyName string) (*corev1.Node, error) {
	runsOnVM := func(node corev1.Node) bool {
		if node.Spec.ProviderID == "" {
			return strings.EqualFold(node.Status.NodeInfo.SystemUUID, uuid)
		}
		return vm.ParseProviderID(node.Spec.ProviderID) == uuid
	}
	likely := &corev1.Node{}
	if err := r.Live.Get(ctx, client.ObjectKey{Name: likelyName}, likely); client.IgnoreNotFound(err) != nil {
		return nil, readFailed("Node "+likelyName, err)
	}
	if runsOnVM(*likely) {
		return likely, nil
	}
	var nodes corev1.NodeList
	if err := r.Live.List(ctx, &nodes); err != nil {
		return nil, readFailed("Nodes", err)
	}
	if i := slices.IndexFunc(nodes.Items, runsOnVM); i >= 0 {
		return &nodes.Items[i], nil
	}
	return nil, nil
}
