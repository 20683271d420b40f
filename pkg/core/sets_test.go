package core

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func setOf(replicas int32) *clusterv1.MachineSet {
	return &clusterv1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "set", UID: "set"}, Spec: clusterv1.MachineSetSpec{Replicas: &replicas}}
}

// clientWithSet holds a set and a Machine for each letter, labelled with where they were read. A capital has no owner, and z is being deleted.
func clientWithSet(source string, set *clusterv1.MachineSet, machines string) client.Client {
	labels := map[string]string{"source": source}
	set = set.DeepCopy()
	set.Labels = labels
	objects := []client.Object{set}
	for _, letter := range machines {
		m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: string(letter), UID: types.UID(letter), Labels: labels}}
		if letter >= 'a' {
			m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, clusterv1.GroupVersion.WithKind("MachineSet"))}
		}
		if letter == 'z' {
			markDeleted(m)
		}
		objects = append(objects, m)
	}
	return fakeClient(objects...)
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
		{"the set is settled", 2, "ab", "ab", "cache"},
		{"it is scaled up", 3, "ab", "ab", "live"},
		{"the cache lacks the new Machine", 3, "ab", "abc", "live"},
		{"it is scaled back to what the cache shows", 2, "ab", "abc", "live"},
		{"the cache still shows as many as are wanted", 2, "ab", "abc", "live"},
		{"one has gone", 2, "ac", "ac", "live"},
		{"it is settled again", 2, "ac", "ac", "cache"},
		{"one was replaced", 2, "ad", "ad", "live"},
		{"it is scaled down", 1, "ad", "ad", "live"},
		{"the cache shows one being deleted", 1, "az", "az", "live"},
		{"it only waits for that one", 1, "az", "az", "cache"},
		{"another has come meanwhile", 1, "abz", "abz", "live"},
		{"the last is being deleted", 1, "z", "z", "live"},
		{"that has gone", 1, "", "b", "live"},
		{"one is not the set's own", 2, "aX", "aX", "live"},
		{"that is still so", 2, "aX", "aX", "live"},
	} {
		g, set := NewWithT(t), setOf(step.replicas)
		c.readers = readersOf(clientWithSet("cache", set, step.cached), clientWithSet("live", set, step.real))
		machines, err := listFor(inReconcile(t), g, c)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(machines).To(HaveLen(len(step.real)), step.when)
		g.Expect(machines).To(HaveEach(HaveField("Labels", HaveKeyWithValue("source", step.want))), step.when)
	}
}

func TestASetThatHasChangedSinceItWasCachedDoesNothing(t *testing.T) {
	g, stale, now := NewWithT(t), setOf(1), setOf(2)
	now.Generation++
	c, ctx := &setClient{readers: readersOf(clientWithSet("cache", stale, "ab"), clientWithSet("live", now, "ab"))}, inReconcile(t)
	_, err := listFor(ctx, g, c)
	g.Expect(err).To(MatchError(ContainSubstring("has changed")))
	g.Expect(sends(ctx, c.guard, "DELETE")).To(BeFalse())
}

func TestASetCountsWhatItOwnsWhateverTheLabelsSay(t *testing.T) {
	const setName, deploymentName = clusterv1.MachineSetNameLabel, clusterv1.MachineDeploymentNameLabel
	for name, test := range map[string]struct {
		selector, onMachine map[string]string
		cached              bool
	}{
		"a copied set name":        {map[string]string{setName: "day"}, map[string]string{setName: "set"}, false},
		"a copied deployment name": {map[string]string{deploymentName: "day"}, map[string]string{deploymentName: "night"}, false},
		"a label was removed":      {map[string]string{"pool": "night"}, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			g, set, machine := NewWithT(t), setOf(1), &clusterv1.Machine{ObjectMeta: named("a")}
			set.Labels, set.Spec.Selector.MatchLabels, machine.Labels = map[string]string{deploymentName: "night"}, test.selector, test.onMachine
			setOwner(machine, set, "MachineSet")
			cached := fakeClient(set)
			if test.cached {
				cached = fakeClient(set, machine)
			}
			g.Expect(listFor(inReconcile(t), g, &setClient{readers: readersOf(cached, fakeClient(set, machine))})).To(HaveLen(1))
		})
	}
}

func TestADeletedOwnerTakesOnlyWhatItIsMeantTo(t *testing.T) {
	for finalizer, want := range map[string]int{metav1.FinalizerDeleteDependents: 1, metav1.FinalizerOrphanDependents: 0} {
		g, set := NewWithT(t), setOf(2)
		deployment := &clusterv1.MachineDeployment{ObjectMeta: named("pool")}
		markDeleted(set, finalizer)
		markDeleted(deployment, finalizer)
		from := readersOf(clientWithSet("cache", set, "aX"), clientWithSet("live", set, "aX"))
		g.Expect(listFor(inReconcile(t), g, &setClient{readers: from})).To(HaveLen(want), finalizer)

		setOwner(set, deployment, "MachineDeployment")
		c, ctx := deploymentClient{readers: readersOf(fakeClient(), fakeClient(deployment, set, &clusterv1.MachineSet{ObjectMeta: named("stray")}))}, inReconcile(t)
		var sets clusterv1.MachineSetList
		g.Expect(c.Get(ctx, client.ObjectKey{Name: "pool"}, &clusterv1.MachineDeployment{})).To(Succeed(), "it is read uncached")
		g.Expect(c.List(ctx, &sets)).To(Succeed())
		g.Expect(sets.Items).To(HaveLen(want), finalizer)
	}
}

func TestAMachineDeploymentSeesItsSetsAsTheyAreNow(t *testing.T) {
	g := NewWithT(t)
	c := deploymentClient{readers: readersOf(clientWithSet("cache", setOf(1), "a"), clientWithSet("live", setOf(1), "a"))}
	var sets clusterv1.MachineSetList
	var machines clusterv1.MachineList
	g.Expect(c.List(t.Context(), &sets)).To(Succeed())
	g.Expect(c.List(t.Context(), &machines)).To(Succeed())
	g.Expect(sets.Items[0].Labels).To(HaveKeyWithValue("source", "live"))
	g.Expect(machines.Items[0].Labels).To(HaveKeyWithValue("source", "cache"))
}
