package machinesync

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

func TestAMachineIsSkippedOnlyWhileNothingHasChanged(t *testing.T) {
	g, p := NewWithT(t), plan{victims: map[*inventory.Machine]bool{}}
	m := &inventory.Machine{Name: "a", Twin: &mapiv1beta1.Machine{}, CAPI: &clusterv1.Machine{}, Infra: &infrav1.NutanixMachine{}, Node: &corev1.Node{}}
	s := &scope.Scope{InStep: &scope.InStep{}, Snapshot: &snapshot.Snapshot{
		Handover: &bridgev1.Handover{Spec: bridgev1.HandoverSpec{Phase: bridgev1.PhaseClusterAPI}}, Deployment: &clusterv1.MachineDeployment{},
	}}
	var result error
	for _, step := range []struct {
		when   string
		change func()
		synced bool
	}{
		{"it is new", func() {}, true},
		{"nothing has changed", func() {}, false},
		{"the set is scaled up", func() { s.Deployment.Spec.Replicas = new(int32(9)) }, false},
		{"the template has changed", func() { s.Deployment.Spec.Template.Labels = map[string]string{"a": "b"} }, true},
		{"its twin has changed", func() { m.Twin.ResourceVersion = "2" }, true},
		{"its Node has changed", func() { m.Node.ResourceVersion = "2" }, true},
		{"it is a victim", func() { p.victims[m] = true }, true},
		{"it is one no longer", func() { p.victims[m] = false }, true},
		{"its sync fails", func() { m.Infra.ResourceVersion, result = "2", outcome.ErrReload }, true},
		{"its sync has failed", func() { result = nil }, true},
		{"the pass is live", func() { s.Live = true }, true},
	} {
		step.change()
		shared, err := sharedInputs(s.Snapshot)
		g.Expect(err).NotTo(HaveOccurred())
		s.InStep.Begin(shared)
		synced := false
		err = p.syncIfChanged(s, m, func() error { synced = true; return result })
		g.Expect(err == nil).To(Equal(result == nil), step.when)
		g.Expect(synced).To(Equal(step.synced), step.when)
	}
}
