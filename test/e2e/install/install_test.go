// Package install_test takes each installer's files to Ready workers that
// Cluster API made, scales them, and removes them.
package install_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/installer"
)

const (
	pool      = sandbox.DefaultName + "-worker"
	elementB  = "00061a2b-3c4d-d5e6-0f70-ac1f6b3d9e02"
	subnetB   = "7d1f0c52-9a34-4be1-8c07-52e6a1b0c302"
	workerKey = "node-role.kubernetes.io/worker"
)

func TestIPI(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	domain := func(name, element, subnet string) configv1.NutanixFailureDomain {
		return configv1.NutanixFailureDomain{
			Name:    name,
			Cluster: configv1.NutanixResourceIdentifier{Type: configv1.NutanixIdentifierUUID, UUID: &element},
			Subnets: []configv1.NutanixResourceIdentifier{{Type: configv1.NutanixIdentifierUUID, UUID: &subnet}},
		}
	}
	infra := &configv1.Infrastructure{}
	infra.Spec.PlatformSpec.Nutanix = &configv1.NutanixPlatformSpec{FailureDomains: []configv1.NutanixFailureDomain{
		domain("rack-a", sandbox.DefaultElementUUID, sandbox.DefaultSubnetUUID), domain("Rack_B", elementB, subnetB),
	}}
	c := e2e.Start(t, e2e.Options{Infrastructure: infra, Installation: sandbox.Installation{Method: installer.IPI, Workers: 3, MachineSets: true}})

	c.WaitForWorkers(t, pool+"-0", 1)
	c.WaitForWorkers(t, pool+"-1", 2)
	expectWorkers(t, c, 3)
	placement := map[string]int{}
	for _, vm := range c.Prism.VMs() {
		placement[vm.Settings.ClusterUUID+" "+strings.Join(vm.Settings.Subnets, ",")]++
	}
	g.Expect(placement).To(Equal(map[string]int{sandbox.DefaultElementUUID + " " + sandbox.DefaultSubnetUUID: 2, elementB + " " + subnetB: 1}))
	g.Expect(c.Prism.Images()).To(HaveExactElements(HaveField("CreatedBy", "")), "the installer's image serves")

	// The sandbox numbers the installer's sets backwards, so this one is in Rack_B.
	scale(t, c, pool+"-0", 2)
	expectWorkers(t, c, 4)
	scale(t, c, pool+"-1", 1)
	expectWorkers(t, c, 3)
	removeAll(t, c)
}

func TestAssisted(t *testing.T) {
	t.Parallel()
	c := startUnconfigured(t, installer.Assisted, "placeholder")
	NewWithT(t).Expect(c.Logs(t, e2e.Provider)).NotTo(ContainSubstring("placeholder.address"), "the provider should never learn of a placeholder")
	growAndShrink(t, c)
	removeAll(t, c)
}

func TestAgent(t *testing.T) {
	t.Parallel()
	c := startUnconfigured(t, installer.Agent, names.DefaultCredentialsSecret)
	growAndShrink(t, c)
	t.Run("a bare Cluster API MachineSet scales", func(t *testing.T) { bareMachineSet(t, c) })
	removeAll(t, c)
}

func TestUPI(t *testing.T) {
	t.Parallel()
	c := startUnconfigured(t, installer.UPI, names.DefaultCredentialsSecret)
	NewWithT(t).Expect(c.OC(t, "get", "infrastructure", "cluster", "-o=jsonpath={.status.platformStatus.type}")).To(Equal("None"))
	growAndShrink(t, c)
	refusesAMachineSet(t, c, "on platform None the Machine API's controllers do not run")
	scale(t, c, pool, 2)
	removeAll(t, c)
}

func TestUPIWithNoMachineAPI(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, e2e.Options{NoMachineAPI: true, Installation: sandbox.Installation{Method: installer.UPI, Workers: 1}})
	refusesAMachineSet(t, c, "no Machine API")

	// Only the operator replaces a machine while its deletion is held.
	held := c.WaitForDeployment(t, pool, 1)[0].Name
	machine := []string{"machine.cluster.x-k8s.io", held, "-n", names.MachineNamespace}
	const hook = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/hold"
	c.OC(t, slices.Concat([]string{"annotate"}, machine, []string{hook + "=test"})...)
	c.OC(t, slices.Concat([]string{"delete", "--wait=false"}, machine)...)
	expectWorkers(t, c, 2)
	c.OC(t, slices.Concat([]string{"annotate"}, machine, []string{hook + "-"})...)
	expectWorkers(t, c, 1)
	removeAll(t, c)
}

// refusesAMachineSet asks for one by the command and by the annotation, and leaves the second request standing.
func refusesAMachineSet(t *testing.T, c *e2e.Cluster, why string) {
	g := NewWithT(t)
	result := c.Run(t, "oc", "capi", "attach", pool)
	g.Expect(result.ExitCode).To(Equal(1))
	g.Expect(result.Stdout + result.Stderr).To(ContainSubstring(why))

	c.OC(t, "annotate", "machinedeployment", pool, "-n", names.MachineNamespace, names.MachineSetAnnotation+"=true")
	g.Eventually(func() string {
		return c.OC(t, "get", "handover", pool, "-n", names.MachineNamespace, `-o=jsonpath={.status.conditions[?(@.type=="Progressing")]['reason','message']}`)
	}, c.Timeout, time.Second).Should(And(HavePrefix(bridgev1.BlockedReason), ContainSubstring(why)))
}

// hasMachineSets is true of the installs whose guides use --machinesets.
func hasMachineSets(t *testing.T, c *e2e.Cluster) bool {
	var infra configv1.Infrastructure
	NewWithT(t).Expect(c.Client.Get(t.Context(), client.ObjectKey{Name: "cluster"}, &infra)).To(Succeed())
	return infra.Status.PlatformStatus.Type == configv1.NutanixPlatformType
}

// startUnconfigured returns a cluster that waits, and says for what, until it has Prism's settings.
func startUnconfigured(t *testing.T, method installer.Method, missing string) *e2e.Cluster {
	g := NewWithT(t)
	c := e2e.Start(t, e2e.Options{Installation: sandbox.Installation{Method: method, Workers: 2, MachineSets: method != installer.UPI, Unconfigured: true}})
	c.WaitForOperator(t, "")
	c.Eventually(t, "the CAPIBridge says what to set", func() error {
		var config bridgev1.CAPIBridge
		if err := c.Client.Get(t.Context(), client.ObjectKey{Name: names.Config}, &config); err != nil {
			return err
		}
		condition := meta.FindStatusCondition(config.Status.Conditions, bridgev1.PrismConfiguredCondition)
		if condition == nil || condition.Status != metav1.ConditionFalse || !strings.Contains(condition.Message, missing) {
			return fmt.Errorf("the condition is %+v", condition)
		}
		return nil
	})
	g.Expect(c.Prism.Requests()).To(BeEmpty())
	g.Expect(c.Prism.Images()).To(BeEmpty())
	g.Expect(c.Prism.Categories()).To(BeEmpty())

	written := 0
	g.Expect(filepath.WalkDir(c.InstallDir(), func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "install-config.yaml" {
			return err
		}
		data, err := os.ReadFile(path)
		c.Invariants.Scan(path, string(data))
		written++
		return err
	})).To(Succeed())
	g.Expect(written).To(BeNumerically(">", 1))
	return c
}

func growAndShrink(t *testing.T, c *e2e.Cluster) {
	g := NewWithT(t)
	g.Expect(c.ConfigurePrism(t.Context())).To(Succeed())
	c.WaitForDeployment(t, pool, 2)
	expectWorkers(t, c, 2)
	g.Expect(c.Prism.Images()).To(HaveExactElements(HaveField("SourceURL", sandbox.BootImageURL)), "one image, from the release")

	scale(t, c, pool, 3)
	expectWorkers(t, c, 3)
	c.AddWorkload(t, "web", 3, nil)
	scale(t, c, pool, 1)
	expectWorkers(t, c, 1)
}

// scale uses the command that the install's guide gives.
func scale(t *testing.T, c *e2e.Cluster, name string, replicas int) {
	t.Helper()
	if hasMachineSets(t, c) {
		c.OC(t, "scale", "machineset", name, "-n", names.MachineNamespace, "--replicas", strconv.Itoa(replicas))
		c.WaitForWorkers(t, name, replicas)
	} else {
		c.OC(t, "scale", "machinedeployment", name, "-n", names.MachineNamespace, "--replicas", strconv.Itoa(replicas))
	}
	c.WaitForDeployment(t, name, replicas)
}

// expectWorkers checks that n VMs and n worker Nodes go together, that the Machine
// API had no part in them, and that the installer's teardown would find everything.
func expectWorkers(t *testing.T, c *e2e.Cluster, n int) {
	t.Helper()
	g := NewWithT(t)
	c.Eventually(t, fmt.Sprintf("%d VMs are Nodes", n), func() error {
		var nodes corev1.NodeList
		if err := c.Client.List(t.Context(), &nodes, client.HasLabels{workerKey}); err != nil {
			return err
		}
		fromNodes, fromVMs := map[string]string{}, map[string]string{}
		for _, node := range nodes.Items {
			fromNodes[node.Name] = node.Spec.ProviderID
		}
		for _, vm := range c.Prism.VMs() {
			fromVMs[vm.Name] = "nutanix://" + vm.UUID
		}
		if len(fromVMs) != n || !maps.Equal(fromNodes, fromVMs) {
			return fmt.Errorf("the Nodes are %v, and the VMs %v", fromNodes, fromVMs)
		}
		return nil
	})

	owned := HaveKeyWithValue(c.TeardownCategory(), []string{"owned"})
	for _, vm := range c.Prism.VMs() {
		g.Expect(vm.Settings.Categories).To(owned, vm.Name)
	}
	for _, image := range c.Prism.Images() {
		g.Expect(image.Categories).To(owned, image.Name)
	}
	g.Expect(slices.ContainsFunc(c.Prism.Requests(), prismsim.Request.FromMAPI)).To(BeFalse(), "the Machine API should not have called Prism")

	// The machine-api operator counts its workers by these.
	want := 0
	if hasMachineSets(t, c) {
		want = n
	}
	c.Eventually(t, fmt.Sprintf("the Machine API has %d Running Machines", want), func() error {
		var machines mapiv1beta1.MachineList
		if err := c.Client.List(t.Context(), &machines); err != nil && !meta.IsNoMatchError(err) {
			return err
		}
		if len(machines.Items) != want {
			return fmt.Errorf("it has %d", len(machines.Items))
		}
		return c.MachinesReady(t.Context(), machines.Items...)
	})
}

// removeAll retires every pool, and expects the CAPIBridge to bring none back.
func removeAll(t *testing.T, c *e2e.Cluster) {
	t.Helper()
	g, kind := NewWithT(t), "machinedeployment"
	if hasMachineSets(t, c) {
		kind = "machineset"
	}
	c.OC(t, "scale", kind, "--all", "--replicas=0", "-n", names.MachineNamespace)
	expectWorkers(t, c, 0)
	g.Eventually(func() e2e.Result { return c.Run(t, "oc", "delete", kind, "--all", "-n", names.MachineNamespace) }, c.Timeout, time.Second).
		Should(HaveField("ExitCode", 0))
	g.Eventually(func() string {
		return c.OC(t, "get", kind+",machinedeployment,handover", "-n", names.MachineNamespace, "-o=name")
	}, c.Timeout, time.Second).Should(BeEmpty())
	g.Expect(c.Prism.VolumeGroups()).To(BeEmpty())
}
