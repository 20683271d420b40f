package core

import (
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestAMachineDeploymentIgnoresACopyOfItsSet(t *testing.T) {
	for name, test := range map[string]struct {
		hash, revision string
		owned, ignored bool
	}{
		"a whole copy":              {hash: "a", revision: "1", owned: true, ignored: true},
		"a copy with no owner":      {hash: "a", revision: "1", ignored: true},
		"a copy with a new hash":    {hash: "b", revision: "1", owned: true, ignored: true},
		"a copy with no revision":   {hash: "a", owned: true, ignored: true},
		"only the labels":           {ignored: true},
		"the next revision":         {hash: "b", revision: "2", owned: true},
		"a revision being restored": {hash: "b", revision: "2"},
		"a set that it has adopted": {owned: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, deployment := NewWithT(t), &clusterv1.MachineDeployment{ObjectMeta: named("pool")}
			deployment.Spec.Selector.MatchLabels = map[string]string{clusterv1.MachineDeploymentNameLabel: "pool"}
			newSet := func(name, hash, revision string, created int64) *clusterv1.MachineSet {
				set := &clusterv1.MachineSet{ObjectMeta: named(name)}
				set.CreationTimestamp = metav1.NewTime(time.Unix(created, 0))
				set.Labels = map[string]string{clusterv1.MachineDeploymentNameLabel: "pool", clusterv1.MachineDeploymentUniqueLabel: hash}
				set.Annotations = map[string]string{clusterv1.RevisionAnnotation: revision}
				return set
			}
			original, later := newSet("original", "a", "1", 1), newSet("later", test.hash, test.revision, 2)
			setOwner(original, deployment, "MachineDeployment")
			if test.owned {
				setOwner(later, deployment, "MachineDeployment")
			}
			recorder := events.NewFakeRecorder(1)
			c, ctx := deploymentClient{readersOf(fakeClient(), fakeClient(deployment, original, later)), recorder}, inReconcile(t)
			var sets clusterv1.MachineSetList
			g.Expect(c.Get(ctx, client.ObjectKey{Name: "pool"}, &clusterv1.MachineDeployment{})).To(Succeed())
			g.Expect(c.List(ctx, &sets)).To(Succeed())
			if test.ignored {
				g.Expect(sets.Items).To(ConsistOf(HaveField("Name", "original")))
				g.Expect(recorder.Events).To(Receive(ContainSubstring("copy of MachineSet original")))
			} else {
				g.Expect(sets.Items).To(HaveLen(2))
			}
		})
	}
}

func TestAMachineDeploymentThatFailsToAdoptASetMakesNoOther(t *testing.T) {
	g, broken, ctx := NewWithT(t), failing(fakeClient(), errTimeout), inReconcile(t)
	c := deploymentClient{readers: readersOf(broken, broken)}
	g.Expect(c.Patch(ctx, &clusterv1.MachineSet{}, client.Merge)).NotTo(Succeed())
	g.Expect(sends(ctx, c.guard, http.MethodPatch)).To(BeFalse())
}
