package integration_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

func migrateScaleAndRollBack(t *testing.T, c *cluster) {
	s := newSet(t, c, "round", 1)
	byMAPI := s.workers(1)[0]
	// The set moves with a machine that differs from its template.
	s.setMemory("20Gi")
	s.moveTo(toCAPI)
	s.must(is("out of date", s.handover().Status.OutdatedMachines, []string{byMAPI}))
	byCAPI := s.grow()
	s.setMemory("24Gi")
	marked := s.grow()
	s.must(is("memory", []int64{s.vm(byMAPI).MemoryMiB, s.vm(byCAPI).MemoryMiB, s.vm(marked).MemoryMiB}, []int64{16384, 20480, 24576}))

	update(s, marked, func(m *mapiv1beta1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, names.MAPIDeleteAnnotation, "true")
	})
	s.scale(2)
	s.must(is("other survivors", without(s.workers(2), byMAPI, byCAPI), []string{}))

	s.moveTo(toMAPI)
	twin := get[mapiv1beta1.Machine](s, byCAPI)
	var status mapiv1.NutanixMachineProviderStatus
	s.must(json.Unmarshal(twin.Status.ProviderStatus.Raw, &status))
	s.must(is("the VM that the Machine API will look for", ptr.Deref(status.VmUUID, ""), s.vm(byCAPI).UUID))
	s.must(is("excluded from the Machine API's drain", metav1.HasAnnotation(twin.ObjectMeta, names.MAPIExcludeDrainAnnotation), false))

	s.moveTo(toCAPI)
	s.scaleDeployment(1)
	s.bothWant(1)
	s.workers(1)
}

func bornAskingForClusterAPI(t *testing.T, c *cluster) {
	s := newSet(t, c, "born", 2, func(ms *mapiv1beta1.MachineSet) {
		// A cluster without the field drops it.
		ms.Spec.AuthoritativeAPI = mapiv1beta1.MachineAuthorityClusterAPI
		ms.Spec.Template.Spec.AuthoritativeAPI = mapiv1beta1.MachineAuthorityClusterAPI
		if c.featureSet == configv1.Default {
			metav1.SetMetaDataAnnotation(&ms.ObjectMeta, names.AuthoritativeAPIAnnotation, string(toCAPI))
		}
	})
	s.waitFor(toCAPI)
	s.workers(2)
	s.must(is("Cluster API's Machines", len(s.machines()), 2))
	s.ask(toMAPI)
	s.waitFor(toMAPI)
	s.grow()
}

func machineWithNoSet(t *testing.T, c *cluster) {
	const name = "lone-aaaaa"
	s, m := set{t, c, "lone"}, newMachine(name, "worker")
	record := &bridgev1.Handover{ObjectMeta: named("machine." + name)}
	s.must(c.client.Create(background, m))
	s.eventually("the machine is Running", func() error {
		return is("phase", ptr.Deref(get[mapiv1beta1.Machine](s, name).Status.Phase, ""), mapiv1beta1.PhaseRunning)
	})
	moveTo := func(target bridgev1.Authority) {
		t.Helper()
		update(s, name, func(m *mapiv1beta1.Machine) { request(&m.ObjectMeta, &m.Spec.AuthoritativeAPI, target) })
		s.eventually("the machine is on "+string(target), func() error {
			err := c.client.Get(background, client.ObjectKeyFromObject(record), record)
			return cmp.Or(err, is("authority", record.Status.Authority, target))
		})
	}
	s.untouchedBy(func() {
		moveTo(toCAPI)
		s.must(is("Node", get[clusterv1.Machine](s, name).Status.NodeRef.Name, name))
		moveTo(toMAPI)
		s.must(s.gone(&clusterv1.Machine{ObjectMeta: named(name)}))
		moveTo(toCAPI)
	})
	s.must(c.client.Delete(background, m))
	s.eventually("nothing is left of the machine", func() error {
		return cmp.Or(is("VMs", len(s.vms()), 0), s.gone(m), s.gone(record), s.gone(&clusterv1.Machine{ObjectMeta: named(name)}))
	})
}

func completionIsRecordedLast(t *testing.T, c *cluster) {
	s := newSet(t, c, "last", 1)
	obstacle, err := manifest.Decode([]byte(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keep-paused}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [machinedeployments], resourceNames: [last]}
  validations:
  - expression: "'cluster.x-k8s.io/paused' in object.metadata.annotations && !('probe' in object.metadata.annotations)"
    message: it stays paused
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keep-paused}
spec: {policyName: keep-paused, validationActions: [Deny]}
`))
	s.must(err)
	s.must(manifest.Apply(background, c.client, "test", obstacle...))
	s.eventually("the obstacle is in place", func() error {
		d := s.deployment()
		d.Annotations["probe"] = ""
		err := c.client.Update(background, d, client.DryRunAll)
		return is("denied", err != nil && strings.Contains(err.Error(), "it stays paused"), true)
	})
	s.untouchedBy(func() {
		s.ask(toCAPI)
		s.eventually("the handover reports the failure", func() error {
			h := s.handover()
			return is("phase, and the reason", []any{h.Spec.Phase, strings.Contains(fmt.Sprint(h.Status.Conditions), "it stays paused")}, []any{bridgev1.PhaseReleasing, true})
		})
		if authority := s.mapiSet().Status.AuthoritativeAPI; authority == mapiv1beta1.MachineAuthorityClusterAPI {
			t.Error("the MachineSet shows the migration as complete")
		}
		for _, o := range obstacle {
			s.must(c.client.Delete(background, o))
		}
		s.waitFor(toCAPI)
	})
}

// A create that is under way would outlive the fence, so the handover waits for it, and can be called off.
func cancelWhileAVMIsBeingMade(t *testing.T, c *cluster) {
	s := newSet(t, c, "cancel", 1)
	first := s.workers(1)[0]
	s.eventually("the checks pass", func() error {
		return is("reason", reason(s.handover(), bridgev1.MigratableCondition), bridgev1.AsExpectedReason)
	})
	c.cloud.RefuseCreates.Store(true)
	defer c.cloud.RefuseCreates.Store(false)
	s.scale(2)
	var second string
	s.eventually("the Machine API is at work", func() error {
		for _, m := range s.twins() {
			if m.Name != first && ptr.Deref(m.Status.Phase, "") == mapiv1beta1.PhaseProvisioning {
				second = m.Name
				return nil
			}
		}
		return fmt.Errorf("no Machine is provisioning")
	})
	s.ask(toCAPI)
	s.eventually("the handover waits, naming the Machine", func() error {
		if h := s.handover(); h.Spec.Target != toCAPI || h.Spec.Phase.Fenced() || reason(h, bridgev1.ProgressingCondition) != bridgev1.ChecksPendingReason ||
			!strings.Contains(fmt.Sprint(h.Status.Conditions), "Machine "+second) {
			return fmt.Errorf("%s: %v", h.Spec.Phase, h.Status.Conditions)
		}
		return nil
	})
	s.must(is("Cluster API's Machines", len(s.machines()), 0))
	s.ask(toMAPI)
	s.waitFor(toMAPI)
	c.cloud.RefuseCreates.Store(false)
	s.must(s.patch(&mapiv1beta1.Machine{ObjectMeta: named(second)}, `{"metadata":{"annotations":{"example.com/retry":"now"}}}`))
	s.must(is("workers", without(s.workers(2), first, second), []string{}))
}
