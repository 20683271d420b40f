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
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

// The steps share a cluster, and each starts where the last one ended.
func TestLifecycle(t *testing.T) {
	t.Parallel()
	autoscaler := standInAutoscaler(t)
	c := cluster{e2e.Start(t, e2e.Options{
		Autoscaler:  sandbox.Autoscaler{Path: autoscaler},
		MachineSets: []*mapiv1beta1.MachineSet{e2e.MachineSet("worker", 1), e2e.MachineSet("spare", 0)},
		Args:        map[string][]string{e2e.Operator: {"--degraded-after=1s", "--v=4"}},
	})}
	before := c.Snapshot(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the install is staged and reported", c.installed},
		{"oc adm inspect gathers both APIs, Nodes and certificate requests", c.inspect},
		{"the sandbox starts an autoscaler as OpenShift does", func(t *testing.T) { c.autoscalerIsStarted(t, autoscaler) }},
		{"an idle operator writes nothing, even across a restart", c.idle},
		{"drift is repaired, and retired objects are pruned", c.drift},
		{"Unmanaged repairs nothing", c.unmanaged},
		{"the cluster's settings reach every pod", c.settings},
		{"certificates rotate", c.rotation},
		{"another core stops migrations", c.anotherCore},
		{"a Node that no cloud controller initializes is reported", func(t *testing.T) {
			// This step alone makes a VM, and deletes it again.
			before.PrismWrites -= c.Snapshot(t).PrismWrites
			c.cloudControllerWithoutCredentials(t)
			before.PrismWrites += c.Snapshot(t).PrismWrites
		}},
		{"rejected credentials degrade", c.rejectedCredentials},
		{"Removed is refused while a set is migrated", c.removalRefused},
		{"a dead operand and a stuck handover degrade", c.stuck},
		{"Removed cleans up, and Managed installs again", c.removal},
		{"oc capi uninstall leaves a payload's operator idle", c.uninstallFromPayload},
		{"deleting the operator leaves the VMs", c.operatorDeleted},
		{"the manual gives the machines back without it", c.rollbackWithoutOperator},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
	NewWithT(t).Expect(c.Snapshot(t)).To(Equal(before), "none of that touches a VM or a Node")
	t.Run("the Machine API is in control", c.machineAPIIsInControl)
}

func (c cluster) installed(t *testing.T) {
	g := NewWithT(t)
	c.migrate(t)
	c.prints(t, `{"clusterAPI":1,"machineAPI":1,"migrating":0}`, "get", "capibridge", "cluster", "-o=jsonpath={.status.sets}")
	g.Expect(c.healthy(t).Status.Version).To(Equal(sandbox.DefaultVersion))
	g.Expect(c.Run(t, "oc", "capi", "status").Stderr).To(BeEmpty())
	g.Expect(c.Metrics(t, e2e.Operator)).To(ContainSubstring(`capibridge_sets{authority="ClusterAPI",phase="ClusterAPI"} 1`))

	// Core converts to the older API, whose references have versions.
	c.prints(t, "infrastructure.cluster.x-k8s.io/v1beta1 capibridge.openshift.io/v1alpha1", "get", "clusters.v1beta1.cluster.x-k8s.io", "--namespace="+names.MachineNamespace,
		"-o=jsonpath={.items[0].spec.infrastructureRef.apiVersion} {.items[0].spec.controlPlaneRef.apiVersion}")

	var created []string
	for _, write := range c.Writes(t) {
		if c.RunsAs(e2e.Operator, write.User) && write.Verb == "create" {
			created = append(created, write.Resource+"/"+write.Name)
		}
	}
	g.Expect(strings.Join(created, " ")).To(MatchRegexp(
		`customresourcedefinitions/.* validatingadmissionpolicies/.* clusterroles/.* deployments/cluster-api-core .* deployments/capibridge-provider .*clusters/`))

	operator := &configv1.ClusterOperator{}
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Name: names.ClusterOperator}, operator)).To(Succeed())
	g.Expect(operator.Status.RelatedObjects).To(ContainElements(
		configv1.ObjectReference{Resource: "namespaces", Name: names.OperatorNamespace},
		configv1.ObjectReference{Group: "cluster.x-k8s.io", Resource: "machines", Namespace: names.MachineNamespace},
		configv1.ObjectReference{Group: "capibridge.openshift.io", Resource: "handovers", Namespace: names.MachineNamespace},
	))
	for _, related := range operator.Status.RelatedObjects {
		g.Expect(c.Client.RESTMapper().KindFor(schema.GroupVersionResource{Group: related.Group, Resource: related.Resource})).Error().NotTo(HaveOccurred())
	}

	for spec, message := range map[string]string{
		`{"prism":{"address":"https://prism.example:9440"}}`: "with no scheme",
		`{"bootImage":{"url":"rhcos.qcow2"}}`:                "http or https",
		`{"managementState":"Force"}`:                        "Unsupported value",
	} {
		g.Expect(c.Run(t, "oc", "patch", "capibridge", "cluster", "--type=merge", "-p", `{"spec":`+spec+`}`).Stderr).To(ContainSubstring(message))
	}
	second := &bridgev1.CAPIBridge{}
	second.Name = "second"
	g.Expect(c.Client.Create(t.Context(), second)).To(MatchError(ContainSubstring("named cluster")))
}

// operatorControllers are those that have objects to look at in this cluster.
var operatorControllers = []string{"lifecycle", "bridge", "cluster", "pools", "node"}

func (c cluster) idle(t *testing.T) {
	g := NewWithT(t)
	writes := func() (all []string) {
		for _, write := range c.Writes(t) {
			leaderElection := write.Resource == "leases" || write.Resource == "events" && write.Namespace == names.OperatorNamespace
			if c.RunsAs(e2e.Operator, write.User) && !leaderElection && !strings.HasSuffix(write.Resource, "reviews") {
				all = append(all, write.String())
			}
		}
		return all
	}
	c.waitUntilReconciled(t, e2e.Operator, operatorControllers...)
	var settled []string
	g.Eventually(func() bool {
		last := settled
		settled = writes()
		return len(last) == len(settled)
	}, c.Timeout, 3*time.Second).Should(BeTrue())

	leases, err := c.Client.Watch(t.Context(), &coordinationv1.LeaseList{}, client.InNamespace(names.OperatorNamespace), client.MatchingFields{"metadata.name": e2e.Operator})
	g.Expect(err).NotTo(HaveOccurred())
	defer leases.Stop()
	heldBy := func(holder OmegaMatcher) {
		t.Helper()
		g.Eventually(leases.ResultChan(), c.Timeout).Should(Receive(WithTransform(func(e watch.Event) string {
			return *e.Object.(*coordinationv1.Lease).Spec.HolderIdentity
		}, holder)))
	}
	holder := func() string {
		return c.OC(t, "get", "lease", e2e.Operator, inOperator, "-o=jsonpath={.spec.holderIdentity}")
	}

	t.Log("A clean shutdown releases the lease.")
	first := holder()
	heldBy(And(Equal(first), Not(BeEmpty())))
	g.Expect(syscall.Kill(c.Instances(e2e.Operator)[0].PID, syscall.SIGTERM)).To(Succeed())
	heldBy(BeEmpty())
	heldBy(Not(BeElementOf("", first)))
	c.prints(t, "137", "get", "lease", e2e.Operator, inOperator, "-o=jsonpath={.spec.leaseDurationSeconds}")

	t.Log("After a crash, the next process cannot know that the leader is dead, and waits.")
	second := holder()
	refusals := func() int { return strings.Count(c.Logs(t, e2e.Operator), "has not yet expired") }
	before := refusals()
	g.Expect(syscall.Kill(c.Instances(e2e.Operator)[0].PID, syscall.SIGKILL)).To(Succeed())
	g.Eventually(refusals, c.Timeout, 250*time.Millisecond).Should(BeNumerically(">", before), "it tries for the lease")
	g.Expect(holder()).To(Equal(second))
	g.Eventually(func() string { return c.Run(t, "oc", "capi", "status").Stderr }, c.Timeout).Should(ContainSubstring(operatorIsDown))
	c.DoctorFinds(t, "OperatorNotRunning")
	g.Expect(c.Metrics(t, e2e.Operator)).NotTo(ContainSubstring("controller_runtime_reconcile_total{"))

	// Kill frees the lease, which saves waiting for it to run out.
	c.Kill(t, e2e.Operator)
	c.waitUntilReconciled(t, e2e.Operator, operatorControllers...)
	g.Consistently(func() []string { return writes()[len(settled):] }, 3*time.Second, time.Second).Should(BeEmpty())
}

func (c cluster) drift(t *testing.T) {
	const fence = "validatingadmissionpolicy/capibridge-held"
	conditions := c.OC(t, "get", fence, "-o=jsonpath={.spec.matchConditions[*].name}")
	c.OC(t, "patch", fence, "--type=json", "-p", `[{"op":"add","path":"/spec/matchConditions/-","value":{"name":"off","expression":"false"}}]`)
	c.OC(t, "patch", "crd/machinesets.cluster.x-k8s.io", "--type=merge", "-p", `{"metadata":{"labels":null},"spec":{"names":{"singular":"machineset"}}}`)
	c.OC(t, "patch", "deployment/"+e2e.Provider, inOperator, "-p", `{"spec":{"paused":true}}`)
	c.OC(t, "patch", "clusterrole/capibridge-provider", "--type=json", "-p", `[{"op":"add","path":"/rules/-","value":{"apiGroups":["extra"],"resources":["x"],"verbs":["get"]}}]`)
	c.OC(t, "delete", "--wait=false", inOperator, "networkpolicy/"+e2e.Core, "clusteroperator/capibridge", "capibridge/cluster")
	c.OC(t, "delete", "--wait=false", inMachines, "secret/"+c.Name+"-kubeconfig")

	c.prints(t, conditions, "get", fence, "-o=jsonpath={.spec.matchConditions[*].name}")
	c.prints(t, "capimachineset", "get", "crd/machinesets.cluster.x-k8s.io", "-o=jsonpath={.status.acceptedNames.singular}")
	c.prints(t, "", "get", "deployment/"+e2e.Provider, inOperator, "-o=jsonpath={.spec.paused}")
	c.prints(t, "", "get", "clusterrole/capibridge-provider", `-o=jsonpath={.rules[?(@.resources[0]=="x")]}`)
	c.prints(t, e2e.Core, "get", "networkpolicy/"+e2e.Core, inOperator, "-o=jsonpath={.metadata.name}")
	c.prints(t, "cluster.x-k8s.io/secret", "get", "secret/"+c.Name+"-kubeconfig", inMachines, "-o=jsonpath={.type}")
	c.healthy(t)
	c.WaitForOperator(t, sandbox.DefaultVersion)

	// This is how an older release would have left an object that this one does not install.
	g, inventory := NewWithT(t), &corev1.ConfigMap{}
	c.Apply(t, `{"apiVersion":"v1","kind":"ServiceAccount","metadata":{"name":"retired","labels":{"app.kubernetes.io/managed-by":"capibridge-operator"}}}`, inOperator)
	c.Eventually(t, "the inventory lists it", func() error {
		g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: names.OperatorNamespace, Name: "capibridge-inventory"}, inventory)).To(Succeed())
		var content map[string]any
		g.Expect(json.Unmarshal([]byte(inventory.Data["inventory"]), &content)).To(Succeed())
		content["objects"] = append(content["objects"].([]any), map[string]string{"apiVersion": "v1", "kind": "ServiceAccount", "namespace": names.OperatorNamespace, "name": "retired"})
		data, _ := json.Marshal(content)
		inventory.Data["inventory"] = string(data)
		return c.Client.Update(t.Context(), inventory)
	})
	c.prints(t, "", "get", "serviceaccount/retired", inOperator, "--ignore-not-found")
}

func (c cluster) unmanaged(t *testing.T) {
	c.configure(t, `{"managementState":"Unmanaged"}`)
	c.reports(t, "Available=True", "Progressing=False/Unmanaged", "Upgradeable=False/Unmanaged")
	c.DoctorNames(t, "Unmanaged", "")
	c.OC(t, "delete", inOperator, "networkpolicy/"+e2e.Core)
	// A status for a later generation shows that a reconcile has come and gone.
	c.configure(t, `{"prism":{"api":"v3"}}`)
	c.reports(t, "Progressing=False/Unmanaged")
	NewWithT(t).Expect(c.OC(t, "get", "networkpolicy/"+e2e.Core, inOperator, "--ignore-not-found")).To(BeEmpty())
	c.prints(t, "v3", "get", "nutanixcluster", c.Name, inMachines, "-o=jsonpath={.status.prismAPI}")
}

func (c cluster) anotherCore(t *testing.T) {
	c.Apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: capi-validating-webhook-configuration}
webhooks:
- name: validation.machine.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: capi-system, name: capi-webhook-service}}
`)
	c.reports(t, "Available=True", "Degraded=True/AnotherClusterAPI", "Conflicting=True/AnotherClusterAPI")
	c.OC(t, "annotate", "machineset", "spare", inMachines, names.AuthoritativeAPIAnnotation+"=ClusterAPI")
	c.Eventually(t, "the request is held", func() error {
		if handover := c.OC(t, "get", "handover", "spare", inMachines, "-o=jsonpath={.spec.target} {.status.checks}"); !strings.HasPrefix(handover, "ClusterAPI") ||
			!strings.Contains(handover, "another Cluster API core") {
			return fmt.Errorf("the Handover has %s", handover)
		}
		return nil
	})
	c.prints(t, "MachineAPI", "get", "handover", "spare", inMachines, "-o=jsonpath={.spec.phase}")
	c.DoctorFinds(t, "AnotherClusterAPI")

	c.OC(t, "delete", "validatingwebhookconfiguration", "capi-validating-webhook-configuration")
	c.prints(t, "ClusterAPI", "get", "handover", "spare", inMachines, "-o=jsonpath={.spec.phase}")
	c.healthy(t)
}

func (c cluster) rejectedCredentials(t *testing.T) {
	g, secret := NewWithT(t), &corev1.Secret{}
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: names.MachineNamespace, Name: names.DefaultCredentialsSecret}, secret)).To(Succeed())
	right := secret.Data["credentials"]
	secret.Data["credentials"] = []byte(`[{"type":"basic_auth","data":{"prismCentral":{"username":"nobody","password":"not-the-password"}}}]`)
	g.Expect(c.Client.Update(t.Context(), secret)).To(Succeed())
	c.reports(t, "Available=True", "Degraded=True/CredentialsRejected")
	c.DoctorFinds(t, "CredentialsRejected")
	g.Expect(c.OC(t, "capi", "status", "-o=json")).To(ContainSubstring(`"reason": "CredentialsRejected"`))

	secret.Data["credentials"] = right
	g.Expect(c.Client.Update(t.Context(), secret)).To(Succeed())
	c.healthy(t)
}

func (c cluster) removalRefused(t *testing.T) {
	c.configure(t, `{"managementState":"Removed"}`)
	config := c.reports(t, "Available=True/AsExpected", "Degraded=True/RemovalRefused")
	c.DoctorFinds(t, "RemovalRefused")
	g := NewWithT(t)
	g.Expect(config.Status.Conditions).To(ContainElement(HaveField("Message", ContainSubstring("oc capi rollback --all"))))
	g.Expect(strings.Fields(c.OC(t, "get", "deployments", inOperator, ours, "-o=name"))).To(HaveLen(2))
	c.configure(t, `{"managementState":"Managed"}`)
	c.healthy(t)
}

// A rollback waits for the provider to say that it has let go.
func (c cluster) stuck(t *testing.T) {
	c.Stop(t, e2e.Provider)
	c.OC(t, "annotate", "--overwrite", "machineset", "worker", "spare", inMachines, names.AuthoritativeAPIAnnotation+"=MachineAPI")
	c.reports(t, "Available=False/OperandUnavailable", "Degraded=True/OperandUnavailable", "Degraded=True/HandoverStuck", "Upgradeable=False/HandoverInProgress")
	NewWithT(t).Expect(c.OC(t, "capi", "status", "-o=json")).To(ContainSubstring("ProviderNotRunning"))
	c.DoctorFinds(t, "ProviderNotRunning")
	c.Resume(t, e2e.Provider)
	c.prints(t, "2", "get", "capibridge", "cluster", "-o=jsonpath={.status.sets.machineAPI}")
	c.healthy(t)
}

func (c cluster) operatorDeleted(t *testing.T) {
	g, before := NewWithT(t), c.Snapshot(t)
	// The garbage collector would take whatever belonged to these along with their ConfigMaps.
	for name, owner := range map[string]client.Object{e2e.Operator: &appsv1.Deployment{}, names.Config: &bridgev1.CAPIBridge{}} {
		g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: names.OperatorNamespace, Name: name}, owner)).To(Succeed())
		dependent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: "owned-by-" + name}}
		g.Expect(controllerutil.SetOwnerReference(owner, dependent, sandbox.Scheme)).To(Succeed())
		g.Expect(c.Client.Create(t.Context(), dependent)).To(Succeed())
	}
	c.OC(t, "delete", inOperator, "deployment/"+e2e.Operator)
	c.Eventually(t, "the operator has stopped", func() error {
		if len(c.Instances(e2e.Operator)) > 0 {
			return fmt.Errorf("it runs")
		}
		return nil
	})
	c.OC(t, "delete", "crd/capibridges.capibridge.openshift.io")
	c.OC(t, "get", "prometheusrule/capibridge-operator-down", inMachines)
	c.prints(t, "", "get", "configmap", "owned-by-"+e2e.Operator, "owned-by-"+names.Config, inOperator, "--ignore-not-found")

	// A new process looks at every object.
	c.Kill(t, e2e.Core)
	c.Kill(t, e2e.Provider)
	c.waitUntilReconciled(t, e2e.Core, "cluster", "machinedeployment", "machineset", "machine")
	c.waitUntilReconciled(t, e2e.Provider, "nutanixcluster", "nutanixmachine")
	g.Consistently(func() e2e.Snapshot { return c.Snapshot(t) }, 2*time.Second, 500*time.Millisecond).Should(Equal(before))
	c.WaitForDeployment(t, "worker", 1)
	g.Expect(c.Run(t, "oc", "delete", "machineset", "worker", inMachines).Stderr).To(ContainSubstring("controlled by Cluster API"), "the guards hold")
	c.DoctorFinds(t, "OperatorNotRunning")
}
