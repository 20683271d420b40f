package safety_test

import (
	"fmt"
	"strings"
	"testing"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

func refusals(t *testing.T, c *e2e.Cluster) {
	g := migrated(t, c, "empty", 0)
	refused := func(advice, command string) {
		t.Helper()
		result := c.Run(t, "oc", append(strings.Fields(command), "--dry-run=server", "-n", names.MachineNamespace)...)
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, advice) || result.Stdout != "" {
			t.Errorf("oc %s: want a refusal with %q, got %+v", command, advice, result)
		}
	}
	// There is no Machine, so only the handover depends on these.
	for _, kind := range []string{"clusters.cluster.x-k8s.io", "nutanixclusters", "externalcontrolplanes"} {
		refused("MachineSet empty depends on", "delete --all "+kind)
	}
	refused("oc capi uninstall", "delete crd -l app.kubernetes.io/managed-by=capibridge-operator")
	refused("spec.prism in capibridge/cluster", `patch nutanixcluster `+c.Name+` --type=merge -p {"spec":{"prismCentral":{"port":1}}}`)

	_, objects := standalone(t, c, "idle", 0)
	g.create(objects.Template, objects.Deployment.DeepCopy())
	refused("nothing would manage", "delete machinedeployment idle --cascade=orphan")
	refused("its own VM", `patch machinedeployment idle --type=merge -p {"spec":{"template":{"spec":{"providerID":"nutanix://x"}}}}`)
	for _, name := range []string{"idle", "empty"} {
		restart := c.Run(t, "clusterctl", "alpha", "rollout", "restart", "machinedeployment/"+name, "-n", names.MachineNamespace)
		g.must(is("the exit code of a restart of "+name, restart.ExitCode, 1))
		g.must(has("the refusal", restart.Stderr, "ValidatingAdmissionPolicy 'capibridge-"))
	}

	tryCreate := func(as client.Client, o client.Object) string {
		return fmt.Sprint(as.Create(t.Context(), o, client.DryRunAll))
	}
	_, night := standalone(t, c, "night", 0)
	g.must(has("a copied set", tryCreate(c.Client, bareSet(night, "day")), clusterv1.MachineSetNameLabel))
	g.must(is("a set with its own name", tryCreate(c.Client, bareSet(night, "night")), "<nil>"))
	copied := objects.Deployment.DeepCopy()
	copied.Name = "renamed"
	g.must(has("a copied MachineDeployment", tryCreate(c.Client, copied), clusterv1.MachineDeploymentNameLabel))

	g.oc("create", "role", "capi-only", "--verb=create", "--resource="+capiMachine+",nutanixmachines")
	g.oc("create", "rolebinding", "capi-only", "--role=capi-only", "--user=dev")
	config := *c.Config
	config.Impersonate.UserName = "dev"
	dev, err := client.New(&config, client.Options{Scheme: c.Client.Scheme(), Mapper: c.Client.RESTMapper()})
	g.must(err)
	machine, infra := loneMachine(objects, "mine")
	g.eventually("a user with those rights may ask for a new VM", func() error { return is("error", tryCreate(dev, infra.DeepCopy()), "<nil>") })
	machine.Spec.ProviderID = "nutanix://00000000-0000-0000-0000-000000000001"
	infra.Spec.ProviderID = machine.Spec.ProviderID
	for _, o := range []client.Object{machine, infra} {
		g.must(has("an adoption by that user", tryCreate(dev, o), "the right to create and delete the Machine API's Machines"))
		g.must(is("an adoption by an admin", tryCreate(c.Client, o), "<nil>"))
	}
	g.oc("delete", "machinedeployment", "idle", "empty")
}
