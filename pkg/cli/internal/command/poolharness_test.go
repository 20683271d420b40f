package command

import (
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

const clusterName = "lab-x7k2p"

// addPool adds a pool of two running machines, named NAME-0 and NAME-1, with its Handover.
func (c *cluster) addPool(name string) {
	c.addSet(name)
	c.adopt(name)
	h := get[bridgev1.Handover](c, name)
	h.Spec.Phase, h.Spec.Target = bridgev1.PhaseClusterAPI, bridgev1.AuthorityClusterAPI
	c.detach(h, get[mapiv1beta1.MachineSet](c, name))
}

// addDeployment adds one of two replicas, with its template and its Cluster.
func (c *cluster) addDeployment(name string) {
	md := &clusterv1.MachineDeployment{ObjectMeta: inNamespace(name), Spec: clusterv1.MachineDeploymentSpec{ClusterName: clusterName, Replicas: new(int32(2))}}
	md.Labels, md.Spec.Rollout.Strategy.Type = map[string]string{"set": name}, clusterv1.OnDeleteMachineDeploymentStrategyType
	md.Spec.Template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixMachineTemplateKind, Name: name}
	for _, o := range []client.Object{md, &infrav1.NutanixMachineTemplate{ObjectMeta: inNamespace(name)}, &clusterv1.Cluster{ObjectMeta: inNamespace(clusterName)}} {
		c.Expect(client.IgnoreAlreadyExists(c.store.Create(c.t.Context(), o))).To(Succeed())
	}
}

// detach keeps a set's Handover, as a pool's, and drops a single Machine's.
func (c *cluster) detach(h *bridgev1.Handover, mapiObject client.Object) {
	if c.remove(mapiObject); h.Spec.Subject.Kind == bridgev1.SubjectMachine {
		c.remove(h)
		edit(c, h.Name, func(m *clusterv1.Machine) { m.Labels = nil })
		return
	}
	for _, suffix := range []string{"-0", "-1"} {
		c.remove(&mapiv1beta1.Machine{ObjectMeta: inNamespace(h.Name + suffix)})
	}
	c.addDeployment(h.Name)
	h.Spec.Standalone, h.Status.Machines = true, 2
	meta.RemoveStatusCondition(&h.Status.Conditions, bridgev1.ProgressingCondition)
	c.Expect(c.store.Update(c.t.Context(), h)).To(Succeed())
}

// stepPool attaches a pool that asks for it. The twins are left for a later look, as the operator takes several passes.
func (c *cluster) stepPool(h *bridgev1.Handover) {
	md := &clusterv1.MachineDeployment{}
	c.Expect(client.IgnoreNotFound(c.store.Get(c.t.Context(), client.ObjectKeyFromObject(h), md))).To(Succeed())
	if md.Annotations[names.MachineSetAnnotation] != "true" || c.holdIn[h.Name] == h.Spec.Phase {
		return
	}
	set := c.sampleSet(h.Name)
	set.Spec.Replicas = md.Spec.Replicas
	switch {
	case c.refuse[h.Name]:
		meta.SetStatusCondition(&h.Status.Conditions, metav1.Condition{Type: bridgev1.ProgressingCondition, Status: "False", Reason: bridgev1.BlockedReason, Message: "no Machine API"})
	case c.store.Create(c.t.Context(), set) != nil:
		for _, name := range []string{h.Name + "-0", h.Name + "-1"} {
			twin := &mapiv1beta1.Machine{ObjectMeta: inNamespace(name), Spec: mapiv1beta1.MachineSpec{ProviderID: new("nutanix://vm-" + name)}}
			twin.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, mapiv1beta1.GroupVersion.WithKind("MachineSet"))}
			c.create(twin)
		}
		h.Spec.Standalone, h.Status.SubjectGeneration = false, get[mapiv1beta1.MachineSet](c, h.Name).Generation
	}
	c.Expect(c.store.Update(c.t.Context(), h)).To(Succeed())
}

func (c *cluster) setCondition(name, kind string, status metav1.ConditionStatus, reason, message string) {
	edit(c, name, func(h *bridgev1.Handover) {
		meta.SetStatusCondition(&h.Status.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message})
	})
}

func (c *cluster) askForMachineSet(name, value string) {
	edit(c, name, func(md *clusterv1.MachineDeployment) {
		metav1.SetMetaDataAnnotation(&md.ObjectMeta, names.MachineSetAnnotation, value)
	})
}

// expectRun runs a line with -o json. The results are written as RESULT/REASON, and those of sets as NAME=RESULT/REASON.
func (c *cluster) expectRun(line string, code int, overall string, sets ...string) (report runReport) {
	c.t.Helper()
	got := c.run(append(strings.Fields(line), "-o", "json")...)
	c.Expect(json.Unmarshal([]byte(got.out), &report)).To(Succeed(), "%s: %s%s", line, got.out, got.err)
	have := []string{fmt.Sprintf("exit %d", got.code), string(report.Result) + "/" + report.Reason}
	for _, item := range report.Items {
		have = append(have, fmt.Sprintf("%s=%s/%s", item.Name, item.Result, item.Reason))
	}
	c.Expect(have).To(Equal(append([]string{fmt.Sprintf("exit %d", code), overall}, sets...)), "%s: %s", line, got.err)
	return report
}

// expectDryAndRealRun expects the same of both, and no write of the first.
func (c *cluster) expectDryAndRealRun(line string, code int, overall string, sets ...string) runReport {
	c.t.Helper()
	writes := c.writes
	c.Expect(c.expectRun(line+" --dry-run", code, overall, sets...).DryRun).To(BeTrue())
	c.Expect(c.writes).To(Equal(writes), line)
	return c.expectRun(line, code, overall, sets...)
}
