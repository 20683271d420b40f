package core

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/index"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// reasonToKeepNode says why a Machine's deletion leaves its VM running, or is empty.
// Upstream would delete the Node all the same, and every pod on it.
func (r readers) reasonToKeepNode(ctx context.Context, machine *clusterv1.Machine) (string, error) {
	if machine.Spec.InfrastructureRef.Kind != infrav1.NutanixMachineKind {
		return "", nil
	}
	claim, err := r.claimOfMachine(ctx, machine)
	switch {
	case err != nil:
		return "", err
	case claim.confirmedID != "":
		return r.sharedWith(ctx, machine, claim.confirmedID)
	case claim.exists || !machine.Status.NodeRef.IsDefined() || drained(machine):
		return "", nil
	}
	// The cache can show the NutanixMachine gone before it shows the drain that came first.
	now := &clusterv1.Machine{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(machine), now); err != nil || drained(now) {
		return "", client.IgnoreNotFound(err)
	}
	if now.Labels[names.HandoverLabel] != "" && !metav1.HasAnnotation(now.ObjectMeta, names.RebuiltAnnotation) {
		// Once this Machine is gone, the operator could not tell that anyone had asked for that.
		return "", errors.New("its NutanixMachine is lost, and the operator has yet to take the deletion over; check that it is running")
	}
	return "the NutanixMachine was removed before any drain, so the VM was not deleted", nil
}

// sharedWith names another Machine that has the VM, and is not being deleted.
func (r readers) sharedWith(ctx context.Context, machine *clusterv1.Machine, providerID string) (string, error) {
	var others clusterv1.MachineList
	if err := r.List(ctx, &others, client.InNamespace(machine.Namespace), client.MatchingFields{index.MachineProviderIDField: providerID}); err != nil {
		return "", err
	}
	for i := range others.Items {
		other := &others.Items[i]
		if other.UID == machine.UID || deleting(other) {
			continue
		}
		claim, err := r.claimOfMachine(ctx, other)
		if err != nil {
			return "", err
		}
		if strings.EqualFold(claim.confirmedID, providerID) {
			return fmt.Sprintf("Machine %s has the same VM", other.Name), nil
		}
	}
	return "", nil
}
