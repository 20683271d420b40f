package inventory_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	. "github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
)

var worker = bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: "worker"}

// describe gives each machine's name, the initials of its objects, and what it is a copy of.
func describe(i Inventory) string {
	var all []string
	for _, m := range slices.Concat(i.Machines, i.Lost) {
		text := m.Name + ":"
		for i, has := range []bool{m.Twin != nil, m.CAPI != nil, m.Infra != nil, m.Node != nil} {
			if has {
				text += "TMIN"[i : i+1]
			}
		}
		if m.CopyOf != "" {
			text += "=" + m.CopyOf
		}
		all = append(all, text)
	}
	return strings.Join(all, " ")
}

func TestMembership(t *testing.T) {
	const whole = "worker-0:TMIN"
	for name, c := range map[string]struct {
		change func(*Evidence)
		want   string
	}{
		"intact":                  {func(*Evidence) {}, whole},
		"restored":                {inventorytest.Restore, whole},
		"restored before its set": {func(e *Evidence) { inventorytest.Restore(e); e.MAPISet, e.Machines, e.Infras = nil, nil, nil }, "worker-0:TN"},
		"only its NutanixMachine": {func(e *Evidence) { e.Twins, e.Machines = nil, nil }, "worker-0:IN"},
		"only its Node":           {func(e *Evidence) { e.Twins, e.Machines, e.Infras = nil, nil, nil }, "worker-0:N"},
		"stripped twin":           {func(e *Evidence) { e.Twins[0].ObjectMeta = metav1.ObjectMeta{Name: "worker-0"} }, whole},
		"stripped Machine": {func(e *Evidence) {
			e.Machines[0].Labels, e.Machines[0].OwnerReferences, e.Infras[0].Labels = nil, nil, nil
		}, whole},
		"provider ID in other case": {func(e *Evidence) { e.Nodes[0].Spec.ProviderID = "nutanix://WORKER-0" }, whole},
		"forced out with its VM":    {func(e *Evidence) { e.Twins, e.Machines, e.Infras[0].DeletionTimestamp = nil, nil, new(metav1.Now()) }, ""},
		"NutanixMachine made first": {func(e *Evidence) { inventorytest.Unprovision(e, 0); e.Twins, e.Machines = nil, nil }, ""},
		"moved to another set":      {func(e *Evidence) { e.Machines, e.Infras, e.Twins[0].OwnerReferences[0].Name = nil, nil, "other" }, ""},
		"a copy of its twin":        {func(e *Evidence) { e.Twins = append(e.Twins, e.Twins[0]); e.Twins[1].Name = "a" }, "a:T=worker-0 " + whole},
		"a copy of its Machine":     {func(e *Evidence) { e.Machines = append(e.Machines, e.Machines[0]); e.Machines[1].Name = "a" }, "a:M=worker-0 " + whole},
		"a copy of its infra":       {func(e *Evidence) { e.Infras = append(e.Infras, e.Infras[0]); e.Infras[1].Name = "a" }, "a:I=worker-0 " + whole},
		"a Machine copied with no ID": {func(e *Evidence) {
			e.Machines = slices.Insert(e.Machines, 0, e.Machines[0])
			e.Machines[0].Name, e.Machines[0].Spec.ProviderID = "a", ""
		}, "a:M=worker-0 " + whole},
		"an admin's Machine of the same name": {func(e *Evidence) {
			e.Twins[0].Finalizers = []string{mapiv1beta1.MachineFinalizer}
			e.Machines[0].Labels, e.Machines[0].OwnerReferences, e.Infras = nil, nil, nil
		}, "worker-0:TN"},
		"a twin that moved alone": {func(e *Evidence) {
			e.Twins[0].OwnerReferences, e.Twins[0].Labels[names.HandoverLabel], e.Machines, e.Infras = nil, "machine.worker-0", nil, nil
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			e := inventorytest.Migrated("worker", 1)
			c.change(e)
			NewWithT(t).Expect(describe(Of(worker, e))).To(Equal(c.want))
		})
	}
}

func TestACopiedDeploymentIsNoPartOfTheOriginal(t *testing.T) {
	g := NewWithT(t)
	e, copied := inventorytest.Migrated("worker", 1), inventorytest.Migrated("trial", 1)
	for _, labels := range []map[string]string{copied.Sets[0].Labels, copied.Machines[0].Labels, copied.Infras[0].Labels} {
		labels[names.HandoverLabel] = "worker"
	}
	e.Sets, e.Machines, e.Infras = append(e.Sets, copied.Sets...), append(e.Machines, copied.Machines...), append(e.Infras, copied.Infras...)
	got := Of(worker, e)
	g.Expect(got.Sets).To(HaveLen(1))
	g.Expect(describe(got)).To(Equal("worker-0:TMIN"))
}

func TestAPoolIsKnownByCoresLabels(t *testing.T) {
	g, e := NewWithT(t), inventorytest.Migrated("worker", 1)
	e.MAPISet, e.Twins, e.Sets, e.Nodes, e.Infras[0].Labels = nil, nil, nil, nil, nil
	e.Machines[0].Labels = map[string]string{clusterv1.MachineDeploymentNameLabel: "worker"}
	g.Expect(describe(Of(worker, e))).To(BeEmpty())
	e.NoTwins = true
	g.Expect(describe(Of(worker, e))).To(Equal("worker-0:MI"))
}

// Whatever is lost, short of everything that names the set, each VM is counted once, and never for a neighbour.
func TestNoLossHidesOrDoublesAVM(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		e, neighbour := inventorytest.Migrated("worker", 3), inventorytest.Migrated("other", 2)
		inventorytest.Damage(e, random)
		inventorytest.Damage(neighbour, random)
		e.Twins, e.Sets, e.Nodes = append(e.Twins, neighbour.Twins...), append(e.Sets, neighbour.Sets...), append(e.Nodes, neighbour.Nodes...)
		e.Machines, e.Infras = append(e.Machines, neighbour.Machines...), append(e.Infras, neighbour.Infras...)

		got := Of(worker, e)
		var vms []string
		for _, m := range slices.Concat(got.Living(), got.Lost) {
			vms = append(vms, m.ProviderID())
		}
		NewWithT(t).Expect(vms).To(ConsistOf("nutanix://worker-0", "nutanix://worker-1", "nutanix://worker-2"), fmt.Sprint("seed ", seed, ": ", describe(got)))
	}
}
