package lifecycle_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

const engineCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: multiclusterengines.multicluster.openshift.io}
spec:
  group: multicluster.openshift.io
  scope: Cluster
  names: {kind: MultiClusterEngine, plural: multiclusterengines}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

// idleBeside waits until the operator has given way, and holds the cluster back in nothing.
func (c cluster) idleBeside(t *testing.T, reason string) {
	t.Helper()
	c.reports(t, "Conflicting=True/"+reason, "Available=True/"+reason, "Progressing=False", "Degraded=False", "Upgradeable=True")
	c.DoctorFinds(t, reason)
	c.WaitForOperator(t, sandbox.DefaultVersion)
}

// otherOwnersComeLater starts and ends with capibridge installed and unused.
func (c cluster) otherOwnersComeLater(t *testing.T) {
	const clusters = "crd/clusters.cluster.x-k8s.io"
	g, file := NewWithT(t), filepath.Join(t.TempDir(), "crd.yaml")
	g.Expect(os.WriteFile(file, []byte(foreignCRD), 0o600)).To(Succeed())
	installHyperShift := []string{"apply", "--server-side", "--force-conflicts", "--field-manager=hypershift", "-f", file}
	g.Expect(c.Run(t, "oc", installHyperShift...).Stderr).To(ContainSubstring("storedVersions"), "our CRD is in the way")

	t.Log("The multicluster engine is installed. The operator gives way, and HyperShift can apply its CRD.")
	c.Apply(t, engineCRD)
	c.idleBeside(t, "MultiClusterEngine")
	c.expectNoComponents(t, "")
	c.OC(t, installHyperShift...)
	c.prints(t, "", "get", clusters, "-o=jsonpath={.metadata.labels.app\\.kubernetes\\.io/managed-by}")
	generation := c.OC(t, "get", clusters, "-o=jsonpath={.metadata.generation}")

	t.Log("With HyperShift turned off, the CRD is still not ours.")
	c.Apply(t, `{"apiVersion":"multicluster.openshift.io/v1","kind":"MultiClusterEngine","metadata":{"name":"hub"},
		"spec":{"overrides":{"components":[{"name":"hypershift","enabled":false}]}}}`)
	c.configure(t, `{"prism":{"api":"v3"}}`)
	c.idleBeside(t, "ForeignCRDs")
	g.Expect(c.OC(t, "get", clusters, "-o=jsonpath={.metadata.generation}")).To(Equal(generation))

	t.Log("A preview feature set of 4.20 can apply its CRDs over ours too.")
	g.Expect(c.ApplyPreview(t.Context(), sandbox.OpenShift420)).To(Succeed())
	c.idleBeside(t, "PreviewFeatureSet")

	t.Log("With all of that gone, the operator is back.")
	c.OC(t, "delete", "validatingwebhookconfiguration/cluster-capi-operator")
	theirs := c.OC(t, "get", "crds", `-o=jsonpath={.items[?(@.metadata.annotations.release\.openshift\.io/feature-set=="CustomNoUpgrade,TechPreviewNoUpgrade")].metadata.name}`)
	c.OC(t, append([]string{"delete", "--wait=false", "crd"}, strings.Fields(theirs)...)...)
	c.reports(t, "Conflicting=False", "Available=True/NoMachineAPI", "Progressing=False")
}

// olmsCopyIsRemoved follows the manual on a cluster that has the kustomization's copy.
func (c cluster) olmsCopyIsRemoved(t *testing.T) {
	g := NewWithT(t)
	shared := func(field string) []string {
		return strings.Fields(c.OC(t, "get", inOperator, "serviceaccount/"+e2e.Operator, "service/"+e2e.Operator, "networkpolicy/"+e2e.Operator, "-o=jsonpath={.items[*].metadata."+field+"}"))
	}
	before := shared("uid")
	g.Expect(c.InstallRelease(t.Context(), sandbox.Bundle, sandbox.Release{})).To(Succeed())
	c.reports(t, "Conflicting=True/InstalledTwice")
	c.DoctorNames(t, "InstalledTwice", "")
	g.Expect(shared("ownerReferences[*].kind")).To(And(HaveLen(3), HaveEach("ClusterServiceVersion")), "deleting that would take them along")

	c.bash(t, commandsIn(t, "troubleshooting-operator.md", "### Removing OLM's second copy", "## Available"))
	c.reports(t, "Conflicting=False", "Available=True/NoMachineAPI")
	g.Expect(shared("uid")).To(Equal(before))
	g.Expect(shared("ownerReferences")).To(BeEmpty())
}

// standInAutoscaler returns a program that records how it was started, in the file of its own name with ".args".
func standInAutoscaler(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "autoscaler")
	script := "#!/bin/sh\necho \"$OPENSHIFT_CLUSTERAPI_DISABLE\" \"$@\" > \"$0.args\"\nexec sleep 86400\n"
	NewWithT(t).Expect(os.WriteFile(path, []byte(script), 0o700)).To(Succeed())
	return path
}

func (c cluster) autoscalerIsStarted(t *testing.T, path string) {
	g := NewWithT(t)
	recorded, err := os.ReadFile(path + ".args")
	g.Expect(err).NotTo(HaveOccurred())
	args := strings.Fields(string(recorded))
	var kubeconfig []string
	g.Expect(args).To(ContainElement(HavePrefix("--kubeconfig="), &kubeconfig))
	g.Expect(args).To(ContainElements("true", "--cloud-provider=openshift", "--namespace="+names.MachineNamespace, HavePrefix("--address=127.")))
	for resource, want := range map[string]string{"machinesets.machine.openshift.io": "yes\n", "machinedeployments.cluster.x-k8s.io": "no\n"} {
		g.Expect(c.Run(t, "oc", kubeconfig[0], "auth", "can-i", "update", resource, "--subresource=scale").Stdout).To(Equal(want), resource)
	}
}

func (c cluster) inspect(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	// It ends with errors, since the sandbox's pods have no logs to fetch.
	c.Run(t, "oc", "adm", "inspect", "clusteroperator/capibridge", "--dest-dir="+dir)
	for _, folder := range []string{
		"namespaces/" + names.MachineNamespace + "/machine.openshift.io/machines", "namespaces/" + names.MachineNamespace + "/machine.openshift.io/machinesets",
		"cluster-scoped-resources/core/nodes", "cluster-scoped-resources/certificates.k8s.io/certificatesigningrequests",
	} {
		g.Expect(os.ReadDir(filepath.Join(dir, folder))).NotTo(BeEmpty(), folder)
	}
}
