package provider_test

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
)

var releases = flag.String("prism.releases", "", "in place of the usual stories, scale and fail over on each of these releases of Prism, separated by commas")

// scaleAndFailOver takes a migrated set to 25 and back on the smallest Prism Central of a release.
// On the way, one VM that was adopted and one that the provider made fail over.
func scaleAndFailOver(t *testing.T, release prismsim.Release) {
	g := NewWithT(t)
	g.Expect(release).To(BeElementOf(prismsim.Releases))
	c := e2e.Start(t, e2e.Options{
		MachineSets: []*mapiv1beta1.MachineSet{e2e.MachineSet("worker", 1)}, PrismRelease: release, PrismSize: prismsim.XSmall,
	})
	migrate(t, c)
	scale := func(n int) {
		c.OC(t, "scale", "machineset.machine.openshift.io", "worker", "-n", ns, fmt.Sprint("--replicas=", n))
	}

	start := time.Now()
	scale(25)
	c.WaitForDeployment(t, "worker", 25)
	up, vms := time.Since(start), c.Prism.VMs()
	g.Expect(vms).To(HaveLen(25))
	adopted, made := vms[0], vms[1]
	g.Expect([]bool{prismsim.IsMAPI(adopted.CreatedBy), prismsim.IsMAPI(made.CreatedBy)}).To(Equal([]bool{true, false}))
	moved := map[string]string{adopted.Name: c.Prism.FailOver(adopted.UUID), made.Name: c.Prism.FailOver(made.UUID)}

	scale(0)
	c.Eventually(t, "only the VMs that failed over are left, and their machines name them", func() error {
		if left := len(c.Prism.VMs()); left != len(moved) {
			return fmt.Errorf("there are %d VMs", left)
		}
		for name, uuid := range moved {
			var machine infrav1.NutanixMachine
			g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: ns, Name: name}, &machine)).To(Succeed(), "VM %s is orphaned", uuid)
			if err := hasReason(machine.Status.Conditions, infrav1.ReadyCondition, infrav1.DeletionBlockedReason); err != nil {
				return err
			}
			g.Expect(machine.Status.Conditions).To(ContainElement(HaveField("Message", ContainSubstring(uuid))))
		}
		return nil
	})
	for _, uuid := range moved {
		c.Prism.RemoveVM(uuid)
	}
	c.WaitForDeployment(t, "worker", 0)
	g.Expect(c.Prism.VMs()).To(BeEmpty())

	ours := slices.DeleteFunc(c.Prism.Requests(), prismsim.Request.FromMAPI)
	refused := slices.DeleteFunc(slices.Clone(ours), func(r prismsim.Request) bool { return r.Status != http.StatusTooManyRequests })
	t.Logf("Prism %s: 25 workers in %s; %d of %d requests refused", release, up.Round(time.Second), len(refused), len(ours))
	g.Expect(100*len(refused)).To(BeNumerically("<", len(ours)), "refused: %v", refused)
}

// onChosenReleases runs that story for each release in the flag, and says whether there was any.
func onChosenReleases(t *testing.T) bool {
	if *releases == "" {
		return false
	}
	for release := range strings.SplitSeq(*releases, ",") {
		t.Run(release, func(t *testing.T) { scaleAndFailOver(t, prismsim.Release(release)) })
	}
	return true
}
