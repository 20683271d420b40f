package invariants

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

func TestARolloutIsACauseOnlyForItsOwnMachinesAndWhileItLasts(t *testing.T) {
	g, seen := NewWithT(t), newRollouts()
	replaced := func(set, name string, at revision) bool {
		return seen.replaced(&machine{set: set, name: name, deletingAt: at})
	}
	seen.onPace("web", bridgev1.RolloutPace{MaxSurge: new(intstr.FromString("50%"))})
	g.Expect(seen.surge([]string{"web"}, 5)).To(BeZero())

	restart := &bridgev1.MachineRollout{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1", ResourceVersion: "10"}}
	restart.Spec.Machines = []string{"web-a"}
	seen.onRollout(restart, false)
	g.Expect(seen.surge([]string{"web"}, 5)).To(BeEquivalentTo(3))
	g.Expect(seen.surge([]string{"db"}, 5)).To(BeZero())
	g.Expect(replaced("web", "web-a", 15)).To(BeTrue())
	g.Expect(replaced("web", "web-a", never)).To(BeFalse())
	g.Expect(replaced("web", "web-b", 15)).To(BeFalse())

	restart.ResourceVersion, restart.Status = "20", bridgev1.MachineRolloutStatus{Phase: bridgev1.RolloutComplete, TemplateChanged: true}
	seen.onRollout(restart, false)
	g.Expect(replaced("web", "web-b", 15)).To(BeTrue())
	g.Expect([]bool{replaced("web", "web-b", 5), replaced("web", "web-b", 25), replaced("db", "db-a", 15)}).To(HaveEach(BeFalse()))
}
