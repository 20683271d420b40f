package bridge_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
)

func rollbackAndMigrateAgain(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "round", 1)
	byMAPI := s.workers(1)[0]
	// The set moves with a machine that differs from its template.
	s.setMemory("20Gi")
	s.migrate()
	s.must(is("out of date", s.handover().Status.OutdatedMachines, []string{byMAPI}))
	byCAPI := s.grow()
	s.must(is("memory", []int64{s.memoryOf(byMAPI), s.memoryOf(byCAPI)}, []int64{16384, 20480}))

	s.rollBack()
	twin := get[mapiv1beta1.Machine](s, byCAPI)
	var status mapiv1.NutanixMachineProviderStatus
	s.must(json.Unmarshal(twin.Status.ProviderStatus.Raw, &status))
	s.must(is("the VM that the Machine API will look for", "nutanix://"+ptr.Deref(status.VmUUID, ""), *twin.Spec.ProviderID))
	if _, ok := twin.Annotations[names.MAPIExcludeDrainAnnotation]; ok {
		t.Error("the Machine API would not drain the machine")
	}

	third := s.grow()
	s.oc("annotate", "machine", byCAPI, names.MAPIDeleteAnnotation+"=true")
	s.scale("machineset", 2)
	s.must(is("survivors", without(s.workers(2), byMAPI, third), []string{}))

	s.migrate()
	s.scale("machinedeployment", 1)
	s.workers(1)
	s.eventually("the MachineSet follows", func() error { return is("replicas", *s.mapiSet().Spec.Replicas, 1) })
}

func planNamesWhatIsInTheWay(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "planned", 1)
	machine := s.workers(1)[0]
	plan := func(exit int, texts ...string) {
		t.Helper()
		s.eventually(fmt.Sprintf("the plan says %q", texts), func() error {
			r := c.Run(t, "oc", "capi", "plan", s.name, "-o", "json")
			if r.ExitCode != exit || !json.Valid([]byte(r.Stdout)) || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.Stdout, text) }) {
				return fmt.Errorf("exit %d:\n%s%s", r.ExitCode, r.Stdout, r.Stderr)
			}
			return nil
		})
	}
	plan(0, "MachineDeployment", "NutanixMachineTemplate")
	before := s.mapiSet()
	s.capi("plan", s.name)
	s.capi("migrate", s.name, "--dry-run")
	s.must(is("the set", []any{s.mapiSet().Spec, s.mapiSet().Annotations}, []any{before.Spec, before.Annotations}))

	s.edit(func(ms *mapiv1beta1.MachineSet) {
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, "argocd.argoproj.io/tracking-id", "machines:machine.openshift.io/MachineSet:openshift-machine-api/planned")
		e2e.EditProviderSpec(&ms.Spec.Template.Spec, func(p *mapiv1.NutanixMachineProviderConfig) {
			p.Image = mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierName, Name: ptr.To("not-uploaded-yet")}
			p.UserDataSecret.Name = "not-created-yet"
		})
	})
	plan(1, "not-uploaded-yet", "not-created-yet", "ignoreDifferences")
	s.refused("not-uploaded-yet", "capi", "migrate", s.name)
	c.DoctorNames(t, "NotMigratable", "machineset/"+s.name)

	// A declarative request meets the same checks, and goes ahead once they pass.
	s.ask(toCAPI)
	s.eventually("the request is blocked", func() error {
		h := s.handover()
		return is("phase and reason", []string{string(h.Spec.Phase), reason(h, bridgev1.ProgressingCondition)}, []string{"MachineAPI", bridgev1.BlockedReason})
	})
	c.DoctorNames(t, bridgev1.BlockedReason, "machineset/"+s.name)
	c.Prism.AddImage(prismsim.Image{Name: "not-uploaded-yet"})
	userData := get[corev1.Secret](s, names.DefaultUserDataSecret)
	s.must(c.Client.Create(background, &corev1.Secret{ObjectMeta: named("not-created-yet"), Data: userData.Data}))
	s.waitFor(toCAPI)
	s.must(is("workers", s.workers(1), []string{machine}))
}

func severalSetsAndAnInterruption(t *testing.T, c *e2e.Cluster) {
	inWave := func(ms *mapiv1beta1.MachineSet) { metav1.SetMetaDataLabel(&ms.ObjectMeta, "example.com/wave", "one") }
	first, broken, last := newSet(t, c, "wave-a", 0, inWave), newSet(t, c, "wave-b", 0, inWave), newSet(t, c, "wave-c", 1, inWave)
	broken.oc("patch", "machineset", broken.name, "--type=merge", "-p", `{"spec":{"template":{"spec":{"providerSpec":{"value":{"memory":"8Gi"}}}}}}`)
	broken.synchronized(corev1.ConditionFalse, "providerSpec.value.memory")

	first.exits(partlyDone, "not started: machineset/wave-c", "capi", "migrate", "-l", "example.com/wave=one")
	first.waitFor(toCAPI)
	broken.waitFor(toMAPI)
	last.waitFor(toMAPI)

	last.workers(1)
	last.untouchedBy(func() {
		cli := c.Command(t.Context(), "oc-capi", "migrate", last.name)
		last.must(cli.Start())
		last.eventually("the handover has started", func() error { return is("fenced", last.handover().Spec.Phase.Fenced(), true) })
		_ = cli.Process.Signal(os.Interrupt) // It may have finished.
		_ = cli.Wait()
		last.waitFor(toCAPI)
	})
}

func reason(h *bridgev1.Handover, condition string) string {
	for _, c := range h.Status.Conditions {
		if c.Type == condition {
			return c.Reason
		}
	}
	return ""
}

func machineWithNoSet(t *testing.T, c *e2e.Cluster) {
	s := set{t, c, "lone"}
	const name = "lone-aaaaa"
	c.AddMachine(t, e2e.Machine(name, "worker"))
	c.AddMachine(t, e2e.Machine("master-0", "master"))
	s.refused("control-plane", "capi", "migrate", "machine/master-0")

	s.untouchedBy(func() {
		s.capi("migrate", "machine/"+name)
		s.must(is("Node", get[clusterv1.Machine](s, name).Status.NodeRef.Name, name))
		s.capi("rollback", "machine/"+name)
		s.must(s.gone(&clusterv1.Machine{ObjectMeta: named(name)}))
		s.capi("migrate", "machine/"+name)
	})
	s.oc("delete", "machine", name)
	s.eventually("nothing is left of the machine", func() error {
		if s.hasVM(name) {
			return fmt.Errorf("VM %s is still there", name)
		}
		return s.gone(&bridgev1.Handover{ObjectMeta: named("machine." + name)})
	})
	s.must(s.gone(&clusterv1.Machine{ObjectMeta: named(name)}))
}

func longNameFromZero(t *testing.T, c *e2e.Cluster) {
	name := strings.Repeat("long-", 14) + "name"
	s := newSet(t, c, name, 0, func(ms *mapiv1beta1.MachineSet) {
		ms.Spec.Selector.MatchLabels[names.MAPIMachineSetLabel] = convert.Name(name)
		ms.Spec.Template.Labels[names.MAPIMachineSetLabel] = convert.Name(name)
	})
	s.migrate()
	// The autoscaler sizes an empty set by these, which the Machine API keeps writing.
	s.setMemory("24Gi")
	s.eventually("the capacity is published", func() error {
		return is("memory", s.mapiSet().Annotations["machine.openshift.io/memoryMb"], "24576")
	})
	s.must(is("memory", s.memoryOf(s.grow()), 24576))
	s.rollBack()
	s.migrate()
}

// The Machine API obeys the field at once, before the bridge has seen the set.
func bornAskingForClusterAPI(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "born", 2, func(ms *mapiv1beta1.MachineSet) {
		ms.Spec.AuthoritativeAPI = mapiv1beta1.MachineAuthorityClusterAPI
		ms.Spec.Template.Spec.AuthoritativeAPI = mapiv1beta1.MachineAuthorityClusterAPI
	})
	s.waitFor(toCAPI)
	s.workers(2)
	s.must(is("Cluster API's Machines", len(s.machines()), 2))
	s.ask(toMAPI)
	s.waitFor(toMAPI)
	// A second sync of a manifest that changed only the set's own field would leave new Machines to neither API.
	s.refused("neither API", "patch", "machineset", s.name, "-n", names.MachineNamespace, "--type=merge", "-p", `{"spec":{"template":{"spec":{"authoritativeAPI":"ClusterAPI"}}}}`)
	s.grow()
}

func detach(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "detach", 1, withNodeMetadata)
	first := s.workers(1)[0]
	s.migrate()

	s.edit(func(ms *mapiv1beta1.MachineSet) { ms.Spec.Template.Spec.Labels["example.com/later"] = "yes" })
	s.refused(first, "capi", "detach", s.name)
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		delete(ms.Spec.Template.Spec.Labels, "example.com/later")
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, "autoscaling.openshift.io/machineautoscaler", "openshift-machine-api/detach")
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, "machine.openshift.io/cluster-api-autoscaler-node-group-min-size", "1")
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, "machine.openshift.io/cluster-api-autoscaler-node-group-max-size", "3")
	})
	s.synchronized(corev1.ConditionTrue, "")
	s.refused("--force", "capi", "detach", s.name)

	s.untouchedBy(func() {
		s.capi("detach", s.name, "--force")
		s.eventually("the template reaches the Machine", func() error { return is("taints", len(s.machines()[0].Spec.Taints), 1) })
	})
	s.must(s.gone(&mapiv1beta1.MachineSet{ObjectMeta: named(s.name)}))
	s.must(is("twins", len(s.twins()), 0))

	s.scale("machinedeployment", 2)
	machines := s.running(2)
	for _, name := range machines {
		s.hasNodeMetadata(name)
	}
	s.must(is("sets and twins", []int{len(s.capiSets()), len(s.twins())}, []int{1, 0}))
	// The operator wrote the first Machine, and core the second.
	s.dropsNodeMetadata(machines...)
}
