package core

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func setOf(replicas int32) *clusterv1.MachineSet {
	return &clusterv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "set", UID: "set"}, Spec: clusterv1.MachineSetSpec{Replicas: &replicas}}
}

// view holds a set and a Machine for each letter, labelled with where they were read. A capital has no owner.
func view(t *testing.T, source string, set *clusterv1.MachineSet, machines string) client.Client {
	scheme := runtime.NewScheme()
	NewWithT(t).Expect(clusterv1.AddToScheme(scheme)).To(Succeed())
	labels := map[string]string{"source": source}
	set = set.DeepCopy()
	set.Labels = labels
	objects := []client.Object{set}
	for _, letter := range machines {
		m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: string(letter), UID: types.UID(letter), Labels: labels}}
		if letter >= 'a' {
			m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, clusterv1.GroupVersion.WithKind("MachineSet"))}
		}
		objects = append(objects, m)
	}
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).Build()
}

func TestTheCacheAnswersOnlyForASetWithNothingToDo(t *testing.T) {
	c := &setClient{}
	for _, step := range []struct {
		when         string
		replicas     int32
		cached, real string
		want         string
	}{
		{"nothing is known yet", 2, "ab", "ab", "live"},
		{"the set is at rest", 2, "ab", "ab", "cache"},
		{"it is scaled up", 3, "ab", "ab", "live"},
		{"the cache lacks the new Machine", 3, "ab", "abc", "live"},
		{"it is scaled back to what the cache shows", 2, "ab", "abc", "live"},
		{"the cache still shows as many as are wanted", 2, "ab", "abc", "live"},
		{"one has gone", 2, "ac", "ac", "live"},
		{"it is at rest again", 2, "ac", "ac", "cache"},
		{"one was replaced", 2, "ad", "ad", "live"},
		{"it is scaled down", 1, "ad", "ad", "live"},
		{"one is not the set's own", 2, "aX", "aX", "live"},
		{"that is still so", 2, "aX", "aX", "live"},
	} {
		g, set := NewWithT(t), setOf(step.replicas)
		c.Client, c.live = view(t, "cache", set, step.cached), view(t, "live", set, step.real)
		ctx, cancel := context.WithCancel(t.Context())
		var machines clusterv1.MachineList
		g.Expect(c.Get(ctx, client.ObjectKeyFromObject(set), set)).To(Succeed())
		g.Expect(c.List(ctx, &machines)).To(Succeed())
		cancel()
		g.Expect(machines.Items).To(HaveLen(len(step.real)), step.when)
		g.Expect(machines.Items).To(HaveEach(HaveField("Labels", HaveKeyWithValue("source", step.want))), step.when)
	}
	NewWithT(t).Eventually(func() (left int) {
		c.reconciling.Range(func(_, _ any) bool { left++; return true })
		return left
	}).Should(BeZero())
}

func TestAMachineDeploymentSeesItsSetsAsTheyAreNow(t *testing.T) {
	g := NewWithT(t)
	c := deploymentClient{view(t, "cache", setOf(1), "a"), view(t, "live", setOf(1), "a")}
	var sets clusterv1.MachineSetList
	var machines clusterv1.MachineList
	g.Expect(c.List(t.Context(), &sets)).To(Succeed())
	g.Expect(c.List(t.Context(), &machines)).To(Succeed())
	g.Expect(sets.Items[0].Labels).To(HaveKeyWithValue("source", "live"))
	g.Expect(machines.Items[0].Labels).To(HaveKeyWithValue("source", "cache"))
}
