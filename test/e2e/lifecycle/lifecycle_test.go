package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

// The steps share a cluster, and each starts where the last one ended.
func TestLifecycle(t *testing.T) {
	t.Parallel()
	w := world{e2e.Start(t, e2e.Options{
		MachineSets: []*mapiv1beta1.MachineSet{e2e.MachineSet("worker", 1), e2e.MachineSet("spare", 0)},
		Args:        map[string][]string{e2e.Operator: {"--degraded-after=1s"}},
	})}
	before := w.Snapshot(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the install is staged and reported", w.installed},
		{"an idle operator writes nothing, even across a restart", w.idle},
		{"drift is repaired, and retired objects are pruned", w.drift},
		{"Unmanaged repairs nothing", w.unmanaged},
		{"the cluster's settings reach every pod", w.settings},
		{"certificates rotate", w.rotation},
		{"another core stops migrations", w.anotherCore},
		{"rejected credentials degrade", w.rejectedCredentials},
		{"Removed is refused while a set is migrated", w.removalRefused},
		{"a dead operand and a stuck handover degrade", w.stuck},
		{"Removed cleans up, and Managed installs again", w.removal},
		{"deleting the operator leaves the VMs", w.operatorDeleted},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
	NewWithT(t).Expect(w.Snapshot(t)).To(Equal(before), "none of that touches a VM or a Node")
}

func (w world) installed(t *testing.T) {
	g := NewWithT(t)
	w.migrate(t)
	w.prints(t, `{"clusterAPI":1,"machineAPI":1,"migrating":0}`, "get", "capibridge", "cluster", "-o=jsonpath={.status.sets}")
	g.Expect(w.healthy(t).Status.Version).To(Equal(sandbox.DefaultVersion))
	g.Expect(w.Metrics(t, e2e.Operator)).To(ContainSubstring(`capibridge_sets{authority="ClusterAPI",phase="ClusterAPI"} 1`))

	// Core converts to the older API, whose references have versions.
	w.prints(t, "infrastructure.cluster.x-k8s.io/v1beta1 capibridge.openshift.io/v1alpha1", "get", "clusters.v1beta1.cluster.x-k8s.io", "--namespace="+names.MachineNamespace,
		"-o=jsonpath={.items[0].spec.infrastructureRef.apiVersion} {.items[0].spec.controlPlaneRef.apiVersion}")

	var created []string
	for _, write := range w.Writes(t) {
		if w.RunsAs(e2e.Operator, write.User) && write.Verb == "create" {
			created = append(created, write.Resource+"/"+write.Name)
		}
	}
	g.Expect(strings.Join(created, " ")).To(MatchRegexp(
		`customresourcedefinitions/.* validatingadmissionpolicies/.* clusterroles/.* deployments/cluster-api-core .* deployments/capibridge-provider .*clusters/`))

	operator := &configv1.ClusterOperator{}
	g.Expect(w.Client.Get(t.Context(), client.ObjectKey{Name: names.ClusterOperator}, operator)).To(Succeed())
	g.Expect(operator.Status.RelatedObjects).To(ContainElements(
		configv1.ObjectReference{Resource: "namespaces", Name: names.OperatorNamespace},
		configv1.ObjectReference{Group: "cluster.x-k8s.io", Resource: "machines", Namespace: names.MachineNamespace},
		configv1.ObjectReference{Group: "capibridge.openshift.io", Resource: "handovers", Namespace: names.MachineNamespace},
	))
	for _, related := range operator.Status.RelatedObjects {
		g.Expect(w.Client.RESTMapper().KindFor(schema.GroupVersionResource{Group: related.Group, Resource: related.Resource})).Error().NotTo(HaveOccurred())
	}

	for spec, message := range map[string]string{
		`{"prism":{"address":"https://prism.example:9440"}}`: "with no scheme",
		`{"bootImage":{"url":"rhcos.qcow2"}}`:                "http or https",
		`{"managementState":"Force"}`:                        "Unsupported value",
	} {
		g.Expect(w.Run(t, "oc", "patch", "capibridge", "cluster", "--type=merge", "-p", `{"spec":`+spec+`}`).Stderr).To(ContainSubstring(message))
	}
	second := &bridgev1.CAPIBridge{}
	second.Name = "second"
	g.Expect(w.Client.Create(t.Context(), second)).To(MatchError(ContainSubstring("named cluster")))
}

func (w world) idle(t *testing.T) {
	g := NewWithT(t)
	writes := func() (all []string) {
		for _, write := range w.Writes(t) {
			if w.RunsAs(e2e.Operator, write.User) && write.Resource != "leases" && !strings.HasSuffix(write.Resource, "reviews") {
				all = append(all, write.String())
			}
		}
		return all
	}
	var settled []string
	g.Eventually(func() bool {
		last := settled
		settled = writes()
		return len(last) == len(settled)
	}, w.Timeout, 3*time.Second).Should(BeTrue())

	leases, err := w.Client.Watch(t.Context(), &coordinationv1.LeaseList{}, client.InNamespace(names.OperatorNamespace), client.MatchingFields{"metadata.name": e2e.Operator})
	g.Expect(err).NotTo(HaveOccurred())
	defer leases.Stop()
	heldBy := func(holder OmegaMatcher) {
		t.Helper()
		g.Eventually(leases.ResultChan(), w.Timeout).Should(Receive(WithTransform(func(e watch.Event) string {
			return *e.Object.(*coordinationv1.Lease).Spec.HolderIdentity
		}, holder)))
	}
	process := w.Instances(e2e.Operator)[0]
	heldBy(Equal(process.Pod.Name))
	g.Expect(syscall.Kill(process.PID, syscall.SIGTERM)).To(Succeed())
	heldBy(BeEmpty())
	heldBy(Equal(process.Pod.Name))
	w.prints(t, "137", "get", "lease", e2e.Operator, inHome, "-o=jsonpath={.spec.leaseDurationSeconds}")

	// After a crash the lease is still held, by the same pod.
	crashed := w.Instances(e2e.Operator)[0].PID
	g.Expect(syscall.Kill(crashed, syscall.SIGKILL)).To(Succeed())
	w.Eventually(t, "the operator runs the bridge again", func() error {
		if now := w.Instances(e2e.Operator); len(now) == 0 || now[0].PID == crashed {
			return fmt.Errorf("it has not restarted")
		}
		if metrics, err := w.Sandbox.Metrics(t.Context(), e2e.Operator); !strings.Contains(metrics, "capibridge_sets{") {
			return fmt.Errorf("it reports no sets: %w", err)
		}
		return nil
	})
	g.Consistently(func() []string { return writes()[len(settled):] }, 3*time.Second, time.Second).Should(BeEmpty())
}

func (w world) drift(t *testing.T) {
	const fence = "validatingadmissionpolicy/capibridge-held"
	conditions := w.OC(t, "get", fence, "-o=jsonpath={.spec.matchConditions[*].name}")
	w.OC(t, "patch", fence, "--type=json", "-p", `[{"op":"add","path":"/spec/matchConditions/-","value":{"name":"off","expression":"false"}}]`)
	w.OC(t, "patch", "crd/machinesets.cluster.x-k8s.io", "--type=merge", "-p", `{"metadata":{"labels":null},"spec":{"names":{"singular":"machineset"}}}`)
	w.OC(t, "patch", "deployment/"+e2e.Provider, inHome, "-p", `{"spec":{"paused":true}}`)
	w.OC(t, "patch", "clusterrole/capibridge-provider", "--type=json", "-p", `[{"op":"add","path":"/rules/-","value":{"apiGroups":["extra"],"resources":["x"],"verbs":["get"]}}]`)
	w.OC(t, "delete", "--wait=false", inHome, "networkpolicy/"+e2e.Core, "clusteroperator/capibridge", "capibridge/cluster")
	w.OC(t, "delete", "--wait=false", inMachines, "secret/"+w.Name+"-kubeconfig")

	w.prints(t, conditions, "get", fence, "-o=jsonpath={.spec.matchConditions[*].name}")
	w.prints(t, "capimachineset", "get", "crd/machinesets.cluster.x-k8s.io", "-o=jsonpath={.status.acceptedNames.singular}")
	w.prints(t, "", "get", "deployment/"+e2e.Provider, inHome, "-o=jsonpath={.spec.paused}")
	w.prints(t, "", "get", "clusterrole/capibridge-provider", `-o=jsonpath={.rules[?(@.resources[0]=="x")]}`)
	w.prints(t, e2e.Core, "get", "networkpolicy/"+e2e.Core, inHome, "-o=jsonpath={.metadata.name}")
	w.prints(t, "cluster.x-k8s.io/secret", "get", "secret/"+w.Name+"-kubeconfig", inMachines, "-o=jsonpath={.type}")
	w.healthy(t)
	w.WaitForOperator(t, sandbox.DefaultVersion)

	// This is how an older release would have left an object that this one does not install.
	g, inventory := NewWithT(t), &corev1.ConfigMap{}
	w.Apply(t, `{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"retired","labels":{"app.kubernetes.io/managed-by":"capibridge-operator"}}}`, inHome)
	w.Eventually(t, "the inventory lists it", func() error {
		g.Expect(w.Client.Get(t.Context(), client.ObjectKey{Namespace: names.OperatorNamespace, Name: "capibridge-inventory"}, inventory)).To(Succeed())
		var content map[string]any
		g.Expect(json.Unmarshal([]byte(inventory.Data["inventory"]), &content)).To(Succeed())
		content["objects"] = append(content["objects"].([]any), map[string]string{"apiVersion": "v1", "kind": "ServiceAccount", "namespace": names.OperatorNamespace, "name": "retired"})
		data, _ := json.Marshal(content)
		inventory.Data["inventory"] = string(data)
		return w.Client.Update(t.Context(), inventory)
	})
	w.prints(t, "", "get", "serviceaccount/retired", inHome, "--ignore-not-found")
}

func (w world) unmanaged(t *testing.T) {
	w.configure(t, `{"managementState":"Unmanaged"}`)
	w.reports(t, "Available=True", "Progressing=False/Unmanaged", "Upgradeable=False/Unmanaged")
	w.OC(t, "delete", inHome, "networkpolicy/"+e2e.Core)
	// A status for a later generation shows that a reconcile has come and gone.
	w.configure(t, `{"prism":{"api":"v3"}}`)
	w.reports(t, "Progressing=False/Unmanaged")
	NewWithT(t).Expect(w.OC(t, "get", "networkpolicy/"+e2e.Core, inHome, "--ignore-not-found")).To(BeEmpty())
	w.prints(t, "v3", "get", "nutanixcluster", w.Name, inMachines, "-o=jsonpath={.status.prismAPI}")
}

func (w world) anotherCore(t *testing.T) {
	w.Apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: capi-validating-webhook-configuration}
webhooks:
- name: validation.machine.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: capi-system, name: capi-webhook-service}}
`)
	w.reports(t, "Available=True", "Degraded=True/AnotherClusterAPI", "Conflicting=True/AnotherClusterAPI")
	w.OC(t, "annotate", "machineset", "spare", inMachines, names.AuthoritativeAPIAnnotation+"=ClusterAPI")
	w.Eventually(t, "the request is held", func() error {
		if handover := w.OC(t, "get", "handover", "spare", inMachines, "-o=jsonpath={.spec.target} {.status.checks}"); !strings.HasPrefix(handover, "ClusterAPI") ||
			!strings.Contains(handover, "another Cluster API core") {
			return fmt.Errorf("the Handover has %s", handover)
		}
		return nil
	})
	w.prints(t, "MachineAPI", "get", "handover", "spare", inMachines, "-o=jsonpath={.spec.phase}")

	w.OC(t, "delete", "validatingwebhookconfiguration", "capi-validating-webhook-configuration")
	w.prints(t, "ClusterAPI", "get", "handover", "spare", inMachines, "-o=jsonpath={.spec.phase}")
	w.healthy(t)
}

func (w world) rejectedCredentials(t *testing.T) {
	g, secret := NewWithT(t), &corev1.Secret{}
	g.Expect(w.Client.Get(t.Context(), client.ObjectKey{Namespace: names.MachineNamespace, Name: names.DefaultCredentialsSecret}, secret)).To(Succeed())
	right := secret.Data["credentials"]
	secret.Data["credentials"] = []byte(`[{"type":"basic_auth","data":{"prismCentral":{"username":"nobody","password":"not-the-password"}}}]`)
	g.Expect(w.Client.Update(t.Context(), secret)).To(Succeed())
	w.reports(t, "Available=True", "Degraded=True/CredentialsRejected")

	secret.Data["credentials"] = right
	g.Expect(w.Client.Update(t.Context(), secret)).To(Succeed())
	w.healthy(t)
}

func (w world) removalRefused(t *testing.T) {
	w.configure(t, `{"managementState":"Removed"}`)
	config := w.reports(t, "Available=True/AsExpected", "Degraded=True/RemovalRefused")
	g := NewWithT(t)
	g.Expect(config.Status.Conditions).To(ContainElement(HaveField("Message", ContainSubstring("oc capi rollback --all"))))
	g.Expect(strings.Fields(w.OC(t, "get", "deployments", inHome, ours, "-o=name"))).To(HaveLen(2))
	w.configure(t, `{"managementState":"Managed"}`)
	w.healthy(t)
}

// A rollback waits for the provider to say that it has let go.
func (w world) stuck(t *testing.T) {
	w.Stop(t, e2e.Provider)
	w.OC(t, "annotate", "--overwrite", "machineset", "worker", "spare", inMachines, names.AuthoritativeAPIAnnotation+"=MachineAPI")
	w.reports(t, "Available=False/OperandUnavailable", "Degraded=True/OperandUnavailable", "Degraded=True/HandoverStuck", "Upgradeable=False/HandoverInProgress")
	w.Resume(t, e2e.Provider)
	w.prints(t, "2", "get", "capibridge", "cluster", "-o=jsonpath={.status.sets.machineAPI}")
	w.healthy(t)
}

func (w world) removal(t *testing.T) {
	g := NewWithT(t)
	w.configure(t, `{"managementState":"Removed"}`)
	w.reports(t, "Available=True/Removed", "Progressing=False", "Degraded=False")
	g.Expect(w.OC(t, "get", "--all-namespaces", ours, "-o=name", "deployments,services,configmaps,secrets,serviceaccounts,networkpolicies,roles,rolebindings,"+
		"clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings")).To(BeEmpty())
	w.prints(t, "", "get", inMachines, "-o=name", "cluster-api,handovers,externalcontrolplanes,nutanixpreflights")
	g.Expect(w.OC(t, "get", "machineset", inMachines, "-o=yaml")).NotTo(Or(ContainSubstring("type: Synchronized"), ContainSubstring(names.Finalizer)))
	g.Expect(w.Instances(e2e.Core)).To(BeEmpty())
	w.WaitForWorkers(t, "worker", 1)

	w.configure(t, `{"managementState":"Managed"}`)
	w.healthy(t)
	w.migrate(t)
}

func (w world) operatorDeleted(t *testing.T) {
	w.OC(t, "delete", inHome, "deployment/"+e2e.Operator, "crd/capibridges.capibridge.openshift.io")
	w.Eventually(t, "the operator has stopped", func() error {
		if len(w.Instances(e2e.Operator)) > 0 {
			return fmt.Errorf("it runs")
		}
		return nil
	})
	before := w.Snapshot(t)
	NewWithT(t).Consistently(func() e2e.Snapshot { return w.Snapshot(t) }, 2*time.Second, 500*time.Millisecond).Should(Equal(before))
	w.WaitForDeployment(t, "worker", 1)
	NewWithT(t).Expect(w.Run(t, "oc", "delete", "machineset", "worker", inMachines).Stderr).To(ContainSubstring("controlled by Cluster API"), "the guards hold")
}
