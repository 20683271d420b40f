package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/sandbox/runner"
)

// The components that a test can stop, named after their binaries.
const (
	Operator   = "capibridge-operator"
	Core       = "cluster-api-core"
	Provider   = "capibridge-provider"
	MachineAPI = "machine-api"
)

var errNoMachineAPI = errors.New("this sandbox does not run the Machine API")

// StopComponent sends SIGKILL to a component's processes, and keeps it down
// until ResumeComponent. It then deletes the component's leader lease, which
// would otherwise hold up its successor for minutes.
func (s *Sandbox) StopComponent(ctx context.Context, component string) error {
	if component == MachineAPI {
		if s.machineAPI == nil {
			return errNoMachineAPI
		}
		s.machineAPI.stop()
		return nil
	}
	s.runner.Stop(component)
	return s.deleteLeases(ctx, component)
}

// ResumeComponent undoes StopComponent. It does not wait.
func (s *Sandbox) ResumeComponent(component string) error {
	if component != MachineAPI {
		s.runner.Resume(component)
		return nil
	}
	if s.machineAPI == nil {
		return errNoMachineAPI
	}
	return s.machineAPI.start()
}

// ComponentReady returns nil if a component has a process that passes its readiness probe.
func (s *Sandbox) ComponentReady(ctx context.Context, component string) error {
	if component == MachineAPI {
		return s.machineAPI.ready(ctx)
	}
	if !slices.ContainsFunc(s.Instances(component), func(i runner.Instance) bool { return i.Ready }) {
		return fmt.Errorf("%s has no ready pod", component)
	}
	return nil
}

// Instances lists the running processes of a component that runs in pods.
func (s *Sandbox) Instances(component string) []runner.Instance { return s.runner.Instances(component) }

// AddImage says which directory holds an image's binaries. With "", the image
// cannot be pulled. An image that was never added holds this checkout's.
func (s *Sandbox) AddImage(image, binDir string) { s.runner.AddImage(image, binDir) }

// SetArgs adds arguments to a component, from its next start.
func (s *Sandbox) SetArgs(component string, args ...string) { s.runner.SetArgs(component, args) }

// deleteLeases learns from the audit log which leases a component's accounts have created.
func (s *Sandbox) deleteLeases(ctx context.Context, component string) error {
	requests, err := s.APIRequests()
	if err != nil {
		return err
	}
	leases := map[client.ObjectKey]bool{}
	for _, request := range requests {
		if request.Resource == "leases" && request.Verb == "create" && s.RunsAs(component, request.User) {
			leases[client.ObjectKey{Namespace: request.Namespace, Name: request.Name}] = true
		}
	}
	for key := range leases {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		if err := s.Client.Delete(ctx, lease); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

type podAccount struct{ component, user string }

// RunsAs says whether a pod of a component has ever run as that user.
func (s *Sandbox) RunsAs(component, user string) bool {
	_, ok := s.podAccounts.Load(podAccount{component, user})
	return ok
}

// IsPodAccount says whether capibridge or Cluster API core has ever run as that user.
func (s *Sandbox) IsPodAccount(user string) bool {
	return s.RunsAs(Operator, user) || s.RunsAs(Core, user) || s.RunsAs(Provider, user)
}
