package lifecycle_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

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
	w := world{e2e.Start(t, e2e.Options{Platform: configv1.NonePlatformType, NoMachineAPI: true, Delivery: sandbox.Bundle})}
	g := NewWithT(t)
	nothingIsInstalled := func() {
		t.Helper()
		g.Expect(w.OC(t, "get", "--all-namespaces", ours, "-o=name", "crds,deployments,configmaps,clusterroles,validatingadmissionpolicies")).To(BeEmpty())
	}

	t.Log("Off Nutanix it is idle, and holds up no upgrade.")
	w.reports(t, "Available=True/UnsupportedPlatform", "Progressing=False", "Degraded=False", "Upgradeable=True")
	w.WaitForOperator(t, sandbox.DefaultVersion)
	nothingIsInstalled()

	t.Log("Given Prism's address, it needs only the machines' namespace.")
	w.configure(t, fmt.Sprintf(`{"prism":{"address":%q,"port":%d}}`, w.PrismServer.Host, w.PrismServer.Port))
	w.reports(t, "Available=True/NamespaceMissing", "Degraded=False")

	t.Log("It leaves someone else's CRD alone.")
	w.Apply(t, foreignCRD)
	w.OC(t, "create", "namespace", names.MachineNamespace)
	w.reports(t, "Available=False/ForeignCRDs", "Degraded=True/ForeignCRDs", "Conflicting=True/ForeignCRDs")
	nothingIsInstalled()
	g.Expect(w.OC(t, "get", "crd/clusters.cluster.x-k8s.io", "-o=jsonpath={.metadata.generation}")).To(Equal("1"))

	t.Log("With that gone it runs Cluster API, with no bridge, and says what to set.")
	w.OC(t, "delete", "--wait=false", "crd/clusters.cluster.x-k8s.io")
	config := w.reports(t, "Available=True/NoMachineAPI", "Progressing=False", "Degraded=False", "Conflicting=False", "PrismConfigured=False/CredentialsMissing")
	g.Expect(config.Status.Conditions).To(ContainElement(HaveField("Message", ContainSubstring(names.DefaultCredentialsSecret))))

	t.Log("OLM's copy gives way to another, here from the kustomization.")
	w.OC(t, "apply", "-k", filepath.Join(e2e.Checkout(t), "config", "install"))
	w.reports(t, "Conflicting=True/InstalledTwice", "Available=True/NoMachineAPI", "Progressing=False", "Degraded=False")
	holder := w.OC(t, "get", "lease", e2e.Operator, inHome, "-o=jsonpath={.spec.holderIdentity}")
	g.Expect(holder).To(And(HavePrefix(e2e.Operator), Not(ContainSubstring("-olm-"))))
	w.prints(t, "1", "get", "deployment", e2e.Operator+"-olm", inHome, "-o=jsonpath={.status.availableReplicas}")

	t.Log("Losing the CAPIBridge, as OLM can cause, tears nothing down.")
	w.OC(t, "delete", "--wait=false", "capibridge/cluster")
	w.reports(t, "PrismConfigured=False/NotConfigured", "Available=True/NoMachineAPI")
	g.Expect(strings.Fields(w.OC(t, "get", "deployments", inHome, ours, "-o=name"))).To(HaveLen(2))
	g.Expect(w.OC(t, "get", "nutanixcluster", w.Name, inMachines, "-o=jsonpath={.spec.prismCentral.address}")).To(Equal(w.PrismServer.Host))
}
