// Package safety_test shows on the real controllers that no failed read, cascade or
// pasted line costs a VM: first with the admission policies, and then with only the fence.
package safety_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/capibridge/capibridge/test/e2e"
)

type story struct {
	name string
	tell func(*testing.T, *e2e.Cluster)
}

func TestSafety(t *testing.T) {
	c := e2e.Start(t, e2e.Options{Intercept: true})
	inTurn(t, c, story{"Refusals", refusals}, story{"ClusterctlDescribesAndBacksUp", clusterctlDescribesAndBacksUp})

	removeGuards(t, c)
	inTurn(t, c, story{"CascadesDrainFirst", cascadesDrainFirst})
	together(t, c,
		story{"OrphaningKeepsTheMachines", orphaningKeepsTheMachines},
		story{"PastedProviderIDs", pastedProviderIDs},
		story{"CopiedLabel", copiedLabel},
		story{"CopiedMachineSet", copiedMachineSet},
		story{"KeptVMKeepsItsNode", keptVMKeepsItsNode},
		story{"UnaskedSurplus", unaskedSurplus},
		story{"MirrorDeletedInHandover", mirrorDeletedInHandover},
		story{"CredentialsStayHome", credentialsStayHome},
	)
	inTurn(t, c,
		story{"FailedRequests", failedRequests},
		story{"NodeJoinsWhileCoreIsAway", nodeJoinsWhileCoreIsAway},
		story{"OrdinaryDeletionsWithTheOperatorDown", ordinaryDeletions},
		story{"ClusterDeleted", clusterDeleted},
		story{"CRDsDeleted", crdsDeleted},
	)
}

func inTurn(t *testing.T, c *e2e.Cluster, stories ...story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) { s.tell(t, c) })
	}
}

// together runs stories that keep to their own sets. They mostly wait, so more run at once than -parallel would allow.
func together(t *testing.T, c *e2e.Cluster, stories ...story) {
	var group sync.WaitGroup
	for _, s := range stories {
		group.Go(func() { inTurn(t, c, s) })
	}
	group.Wait()
}

// removeGuards leaves only the fence, and keeps the operator from putting the rest back.
func removeGuards(t *testing.T, c *e2e.Cluster) {
	c.OC(t, "patch", "capibridge", "cluster", "--type=merge", "-p", `{"spec":{"managementState":"Unmanaged"}}`)
	c.OC(t, "wait", "capibridge/cluster", `--for=jsonpath={.status.conditions[?(@.type=="Progressing")].reason}=Unmanaged`, "--timeout=2m")
	remove := []string{"delete"}
	for binding := range strings.FieldsSeq(c.OC(t, "get", "validatingadmissionpolicybindings", "-o", "name")) {
		if strings.Contains(binding, "/capibridge-") && !strings.HasSuffix(binding, "fence") {
			remove = append(remove, binding)
		}
	}
	c.OC(t, remove...)
	c.Eventually(t, "the guards are gone", func() error {
		return is("exit code", c.Run(t, "oc", "delete", "crd", "machines.cluster.x-k8s.io", "--dry-run=server").ExitCode, 0)
	})
}
