package snapshot

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// An oc replace drops the labels, and a rollback may pause the MachineDeployment before they are back.
func TestAMachineDeploymentThatTheBridgeHasPausedIsItsOwn(t *testing.T) {
	g, d := NewWithT(t), &clusterv1.MachineDeployment{}
	s := &Snapshot{ID: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: "worker"}}
	g.Expect(s.owns(d)).To(BeFalse())
	marks.Set(d, clusterv1.PausedAnnotation, true)
	g.Expect(s.owns(d)).To(BeTrue())
}
