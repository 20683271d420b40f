// Package actuator stands in for the Machine API's Nutanix provider, which is
// not published as a module.
//
// It asks Prism for the same VMs, through the vendor's client, and reports them
// in the same way. It keeps the weaknesses that a migration must allow for: a
// VM with no recorded UUID is found by name, and a failed look-up fails the
// Machine for good. It differs in speed, so it says nothing about MAPI's.
package actuator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	v3 "github.com/nutanix-cloud-native/prism-go-client/v3"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/openshift/machine-api-operator/pkg/controller/machine"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	pollInterval   = 100 * time.Millisecond
	taskTimeout    = 5 * time.Minute
	addressTimeout = 10 * time.Second
	volumeWait     = 20 * time.Second
)

// Actuator creates, reports and deletes the VMs of Machines.
type Actuator struct {
	client    client.Client
	transport http.RoundTripper
}

var _ machine.Actuator = (*Actuator)(nil)

// New returns an actuator that trusts the system's CAs, as SSL_CERT_FILE sets them.
func New(c client.Client) *Actuator {
	return &Actuator{client: c, transport: &http.Transport{MaxIdleConnsPerHost: 32}}
}

// Exists reports whether Prism has the Machine's VM.
func (a *Actuator) Exists(ctx context.Context, m *machinev1beta1.Machine) (bool, error) {
	s, err := a.open(ctx, m)
	if err != nil {
		return false, err
	}
	vm, err := s.findVM(ctx)
	return vm != nil, err
}

// Create makes the VM, and blocks until its task ends.
func (a *Actuator) Create(ctx context.Context, m *machinev1beta1.Machine) error {
	s, err := a.open(ctx, m)
	if err != nil {
		return err
	}
	vm, err := s.createVM(ctx)
	return s.report(ctx, "MachineCreation", vm, err)
}

// Update reports the VM's state. It never changes the VM.
func (a *Actuator) Update(ctx context.Context, m *machinev1beta1.Machine) error {
	s, err := a.open(ctx, m)
	if err != nil {
		return err
	}
	vm, err := s.findVM(ctx)
	switch {
	case err != nil:
	case vm == nil:
		err = errors.New("the VM was not found")
	case ptr.Deref(vm.Status.State, "") == "ERROR":
		err = fmt.Errorf("the VM %s is in the state ERROR", m.Name)
	}
	return s.report(ctx, "MachineUpdate", vm, err)
}

// Delete removes the VM once its Node has no volumes. It detaches nothing.
func (a *Actuator) Delete(ctx context.Context, m *machinev1beta1.Machine) error {
	s, err := a.open(ctx, m)
	if err != nil {
		return err
	}
	vm, err := s.findVM(ctx)
	if vm == nil {
		return err
	}
	if ref := m.Status.NodeRef; ref != nil {
		var node corev1.Node
		if err := a.client.Get(ctx, client.ObjectKey{Name: ref.Name}, &node); client.IgnoreNotFound(err) != nil {
			return err
		}
		if len(node.Status.VolumesAttached) > 0 {
			return &machine.RequeueAfterError{RequeueAfter: volumeWait}
		}
	}
	reply, err := s.prism.DeleteVM(ctx, *vm.Metadata.UUID)
	if err != nil {
		return err
	}
	return s.awaitTask(ctx, reply.Status.ExecutionContext)
}

// findVM returns nil if Prism says that there is no such VM.
func (s *scope) findVM(ctx context.Context) (*v3.VMIntentResponse, error) {
	if s.status.VmUUID != nil {
		vm, err := s.prism.GetVM(ctx, *s.status.VmUUID)
		if err == nil {
			return vm, nil
		}
		if strings.Contains(err.Error(), "NOT_FOUND") {
			return nil, nil
		}
		return nil, err
	}
	list, err := s.prism.ListVM(ctx, &v3.DSMetadata{Filter: new("vm_name==" + s.machine.Name)})
	if err != nil || len(list.Entities) == 0 {
		return nil, err
	}
	if len(list.Entities) > 1 {
		return nil, fmt.Errorf("%d VMs are named %s", len(list.Entities), s.machine.Name)
	}
	e := list.Entities[0]
	return &v3.VMIntentResponse{Metadata: e.Metadata, Spec: e.Spec, Status: e.Status}, nil
}

func (s *scope) createVM(ctx context.Context) (*v3.VMIntentResponse, error) {
	userData, err := s.userData(ctx)
	if err != nil {
		return nil, err
	}
	request, err := s.request(ctx, userData)
	if err != nil {
		return nil, machine.InvalidMachineConfiguration("%s: invalid providerSpec: %v", s.machine.Name, err)
	}
	vm, err := s.prism.CreateVM(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := s.awaitTask(ctx, vm.Status.ExecutionContext); err != nil {
		return nil, err
	}
	// The real provider polls so slowly that the address is there when it looks.
	uuid := *vm.Metadata.UUID
	for deadline := time.Now().Add(addressTimeout); ; time.Sleep(pollInterval) {
		if vm, err = s.prism.GetVM(ctx, uuid); err != nil || len(ipAddresses(vm)) > 0 || time.Now().After(deadline) {
			return vm, err
		}
	}
}

func (s *scope) awaitTask(ctx context.Context, execution *v3.ExecutionContext) error {
	uuid, isString := execution.TaskUUID.(string)
	if !isString {
		return fmt.Errorf("the task UUID %v is not a string", execution.TaskUUID)
	}
	return wait.PollUntilContextTimeout(ctx, pollInterval, taskTimeout, false, func(ctx context.Context) (bool, error) {
		task, err := s.prism.GetTask(ctx, uuid)
		if err != nil {
			return false, err
		}
		switch status := ptr.Deref(task.Status, ""); status {
		case "QUEUED", "RUNNING":
			return false, nil
		case "SUCCEEDED":
			return true, nil
		default:
			return false, fmt.Errorf("the task %s ended as %s: %s", uuid, status, ptr.Deref(task.ErrorDetail, ""))
		}
	})
}
