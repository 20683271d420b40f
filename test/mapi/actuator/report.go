package actuator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v3 "github.com/nutanix-cloud-native/prism-go-client/v3"
	"github.com/openshift/machine-api-operator/pkg/controller/machine"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const powerStateAnnotation = "machine.openshift.io/instance-power-state"

// report writes the outcome of an operation to the Machine, and returns its error.
func (s *scope) report(ctx context.Context, operation string, vm *v3.VMIntentResponse, failure error) error {
	before := client.MergeFrom(s.machine.DeepCopy())
	if failure == nil {
		failure = s.describe(ctx, vm)
	}
	if failure != nil {
		s.status.Conditions = []metav1.Condition{{Type: operation, Status: metav1.ConditionFalse, Reason: operation + "Failed", Message: failure.Error()}}
	} else {
		const ready = "Machine instance is ready"
		s.status.Conditions = []metav1.Condition{
			{Type: operation, Status: metav1.ConditionTrue, Reason: operation + "Succeeded", Message: operation + " succeeded"},
			{Type: "MachineInstanceReady", Status: metav1.ConditionTrue, Reason: ready, Message: ready},
		}
	}
	err := s.save(ctx, before)
	if failure != nil {
		// The controller looks at the type of this error.
		return failure
	}
	return err
}

func (s *scope) save(ctx context.Context, before client.Patch) error {
	raw, err := json.Marshal(s.status)
	if err != nil {
		return err
	}
	status := s.machine.Status.DeepCopy()
	status.ProviderStatus = &runtime.RawExtension{Raw: raw}
	if err := s.client.Patch(ctx, s.machine, before); err != nil {
		return err
	}
	s.machine.Status = *status
	return s.client.Status().Patch(ctx, s.machine, before)
}

func (s *scope) describe(ctx context.Context, vm *v3.VMIntentResponse) error {
	region, err := s.centralName(ctx)
	if err != nil {
		return err
	}
	m := s.machine
	m.Spec.ProviderID, s.status.VmUUID = new("nutanix://"+*vm.Metadata.UUID), vm.Metadata.UUID
	metav1.SetMetaDataLabel(&m.ObjectMeta, machine.MachineRegionLabelName, region)
	metav1.SetMetaDataLabel(&m.ObjectMeta, machine.MachineAZLabelName, ptr.Deref(vm.Status.ClusterReference.Name, ""))
	metav1.SetMetaDataLabel(&m.ObjectMeta, machine.MachineInstanceTypeLabelName, ptr.Deref(vm.Status.Resources.HypervisorType, ""))
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, machine.MachineInstanceStateAnnotationName, ptr.Deref(vm.Status.State, ""))
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, powerStateAnnotation, ptr.Deref(vm.Status.Resources.PowerState, ""))
	m.Status.Addresses = nil
	for _, ip := range ipAddresses(vm) {
		m.Status.Addresses = append(m.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip})
	}
	m.Status.Addresses = append(m.Status.Addresses,
		corev1.NodeAddress{Type: corev1.NodeInternalDNS, Address: *vm.Spec.Name},
		corev1.NodeAddress{Type: corev1.NodeHostName, Address: *vm.Spec.Name})
	return s.setNodeProviderID(ctx)
}

func (s *scope) setNodeProviderID(ctx context.Context) error {
	ref := s.machine.Status.NodeRef
	if ref == nil {
		return nil
	}
	var node corev1.Node
	if err := s.client.Get(ctx, client.ObjectKey{Name: ref.Name}, &node); err != nil {
		return fmt.Errorf("reading the Node %s: %w", ref.Name, err)
	}
	if node.Spec.ProviderID == *s.machine.Spec.ProviderID {
		return nil
	}
	node.Spec.ProviderID = *s.machine.Spec.ProviderID
	return s.client.Update(ctx, &node)
}

func (s *scope) centralName(ctx context.Context) (string, error) {
	clusters, err := s.prism.ListAllCluster(ctx, "")
	if err != nil {
		return "", err
	}
	for _, c := range clusters.Entities {
		if slices.ContainsFunc(c.Status.Resources.Config.ServiceList, func(s *string) bool { return *s == "PRISM_CENTRAL" }) {
			return *c.Spec.Name, nil
		}
	}
	return "", errors.New("no cluster has the service PRISM_CENTRAL")
}

func ipAddresses(vm *v3.VMIntentResponse) []string {
	var ips []string
	for _, nic := range vm.Status.Resources.NicList {
		for _, endpoint := range nic.IPEndpointList {
			if ip := ptr.Deref(endpoint.IP, ""); ip != "" && !strings.HasPrefix(ip, "169.254.") {
				ips = append(ips, ip)
			}
		}
	}
	slices.Sort(ips)
	return ips
}
