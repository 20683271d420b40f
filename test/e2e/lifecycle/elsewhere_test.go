package lifecycle_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

const foreignCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

// This cluster has the platform None and no Machine API, and OLM installs the operator.
func TestAnUnusualCluster(t *testing.T) {
	t.Parallel()
	c := cluster{e2e.Start(t, e2e.Options{Platform: configv1.NonePlatformType, NoMachineAPI: true, Delivery: sandbox.Bundle})}
	g := NewWithT(t)
	nothingIsInstalled := func() {
		t.Helper()
		g.Expect(c.OC(t, "get", "--all-namespaces", ours, "-o=name", "crds,deployments,configmaps,clusterroles,validatingadmissionpolicies")).To(BeEmpty())
	}

	t.Log("Off Nutanix it is idle, and holds up no upgrade.")
	c.reports(t, "Available=True/UnsupportedPlatform", "Progressing=False", "Degraded=False", "Upgradeable=True")
	c.DoctorFinds(t, "UnsupportedPlatform")
	c.WaitForOperator(t, sandbox.DefaultVersion)
	nothingIsInstalled()

	t.Log("OLM has given it no Secrets but the machines', and that role can be bound nowhere else.")
	for namespace, want := range map[string]string{names.MachineNamespace: "yes\n", "openshift-config": "no\n"} {
		as := "--as=system:serviceaccount:" + names.OperatorNamespace + ":" + e2e.Operator
		g.Expect(c.Run(t, "oc", "auth", "can-i", "get", "secrets", "--namespace="+namespace, as).Stdout).To(Equal(want), namespace)
	}
	for _, kind := range []string{"rolebinding", "clusterrolebinding"} {
		g.Eventually(func() string {
			return c.Run(t, "oc", "create", kind, "wider", "--clusterrole="+e2e.Operator+"-olm", "--user=someone", "--namespace=openshift-config", "--dry-run=server").Stderr
		}, c.Timeout, time.Second).Should(ContainSubstring("may be bound only in"))
	}

	t.Log("Given Prism's address, it leaves someone else's CRD alone.")
	c.Apply(t, foreignCRD)
	c.configure(t, fmt.Sprintf(`{"prism":{"address":%q,"port":%d}}`, c.PrismServer.Host, c.PrismServer.Port))
	c.idleBeside(t, "ForeignCRDs")
	nothingIsInstalled()
	g.Expect(c.OC(t, "get", "crd/clusters.cluster.x-k8s.io", "-o=jsonpath={.metadata.generation}")).To(Equal("1"))

	t.Log("With that gone it runs Cluster API, with no bridge, and says what to set.")
	c.OC(t, "delete", "--wait=false", "crd/clusters.cluster.x-k8s.io")
	config := c.reports(t, "Available=True/NoMachineAPI", "Progressing=False", "Degraded=False", "Conflicting=False", "PrismConfigured=False/CredentialsMissing")
	g.Expect(config.Status.Conditions).To(ContainElement(HaveField("Message", ContainSubstring(names.DefaultCredentialsSecret))))
	c.DoctorFinds(t, "CredentialsMissing")
	c.DoctorNames(t, "NoMachineAPI", "")

	c.otherOwnersComeLater(t)

	t.Log("OLM's copy gives way to another, here from the kustomization.")
	c.OC(t, "apply", "-k", filepath.Join(e2e.Checkout(t), "config", "install"))
	// Only the other copy reports this, so it is the leader.
	c.reports(t, "Conflicting=True/InstalledTwice", "Available=True/NoMachineAPI", "Progressing=False", "Degraded=False")
	g.Eventually(func() string { return c.Logs(t, e2e.Operator) }, c.Timeout, time.Second).Should(ContainSubstring(`"Standing by"`))
	c.prints(t, "1", "get", "deployment", e2e.Operator+"-olm", inOperator, "-o=jsonpath={.status.availableReplicas}")

	t.Log("It leads again once the other is gone.")
	c.OC(t, "delete", "deployment", e2e.Operator, inOperator)
	c.reports(t, "Conflicting=False", "Available=True/NoMachineAPI", "Degraded=False")

	t.Log("Losing the CAPIBridge, as OLM can cause, tears nothing down.")
	c.OC(t, "delete", "--wait=false", "capibridge/cluster")
	c.reports(t, "PrismConfigured=False/NotConfigured", "Available=True/NoMachineAPI")
	c.DoctorNames(t, "NotConfigured", "")
	g.Expect(strings.Fields(c.OC(t, "get", "deployments", inOperator, ours, "-o=name"))).To(HaveLen(2))
	g.Expect(c.OC(t, "get", "nutanixcluster", c.Name, inMachines, "-o=jsonpath={.spec.prismCentral.address}")).To(Equal(c.PrismServer.Host))

	uninstall := func() {
		t.Helper()
		g.Expect(c.OC(t, "capi", "uninstall")).To(HaveSuffix("capibridge is uninstalled, and controls no machine.\n"))
		c.expectNoComponents(t, ",crds")
		g.Expect(c.OC(t, "get", "--ignore-not-found", "namespace/"+names.OperatorNamespace, "clusteroperator/capibridge",
			"crd/capibridges.capibridge.openshift.io", "clusterrole/"+e2e.Operator, "clusterrole/"+e2e.Operator+"-olm")).To(BeEmpty())
		c.DoctorFinds(t, "NotInstalled")
	}
	t.Log("oc capi uninstall removes OLM's copy, and the namespace.")
	uninstall()

	t.Log("Installed again, from the kustomization, each program takes its Lease. That copy is removed too.")
	c.OC(t, "apply", "-k", filepath.Join(e2e.Checkout(t), "config", "install"))
	c.reports(t, "Available=True/UnsupportedPlatform")
	c.configure(t, fmt.Sprintf(`{"prism":{"address":%q,"port":%d}}`, c.PrismServer.Host, c.PrismServer.Port))
	c.reports(t, "Available=True/NoMachineAPI", "Progressing=False")
	g.Expect(c.OC(t, "capi", "status", "-o=json")).NotTo(ContainSubstring("NotRunning"))
	c.olmsCopyIsRemoved(t)
	uninstall()
}
