package bridge_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

// aRolloutAndAnUndo changes a set's memory under a disruption budget, and then takes back a template whose machines never join.
func aRolloutAndAnUndo(t *testing.T, c *e2e.Cluster) {
	only := map[string]string{"example.com/rolled": "yes"}
	s := newSet(t, c, "rolled", 2, func(ms *mapiv1beta1.MachineSet) { ms.Spec.Template.Spec.Labels = only })
	old := s.workers(2)
	c.AddWorkload(t, s.name, 2, only)
	c.OC(t, "create", "poddisruptionbudget", s.name, "-n", "default", "--selector=app="+s.name, "--min-available=1")
	s.migrate()
	s.upToDate(2)

	s.setMemory("24Gi")
	generation := s.mapiSet().Generation
	plan := s.capi("rollout", "start", s.name, "--dry-run")
	for _, name := range old {
		if !regexp.MustCompile(name + ` +Ready +Replace +memorySize: 16Gi -> 24Gi`).MatchString(plan) {
			t.Errorf("the dry run does not say what differs on %s:\n%s", name, plan)
		}
	}
	s.rollingOut("True")
	s.upToDate(0)
	s.must(is("workers after an edit and a dry run", s.workers(2), old))

	s.withinBudgets(1, func() {
		s.capi("rollout", "start", s.name, "--wait=false")
		s.rollingOut("False")
		s.must(is("old machines once RollingOut is false", slices.ContainsFunc(old, s.hasVM), false))
		t.Log(s.capi("rollout", "status", s.name))
	})
	current := s.workers(2)
	s.must(is("MiB of memory", []int64{s.memoryOf(current[0]), s.memoryOf(current[1])}, []int64{24 << 10, 24 << 10}))
	s.upToDate(2)
	s.must(is("the MachineSet's generation, which a write of its replicas would raise", s.mapiSet().Generation, generation))
	s.eventually("the pods run", func() error { return c.DeploymentAvailable(background, sandbox.Workload(s.name, 0, nil)) })

	// With its key misspelt, this Ignition gets no hostname, so its guest never joins.
	astray := &corev1.Secret{ObjectMeta: named("rolled-user-data"), StringData: map[string]string{"userData": `{"Ignition":{"version":"3.2.0"}}`}}
	s.must(c.Client.Create(background, astray))
	working := string(s.mapiSet().Spec.Template.Spec.ProviderSpec.Value.Raw)
	s.withinBudgets(2, func() {
		s.edit(func(ms *mapiv1beta1.MachineSet) {
			e2e.EditProviderSpec(&ms.Spec.Template.Spec, func(p *mapiv1.NutanixMachineProviderConfig) {
				p.UserDataSecret.Name = astray.Name
			})
		})
		s.refused("oc capi rollout undo "+s.name, "capi", "rollout", "start", s.name, "--max-unavailable=1", "--progress-deadline=2s")
		s.eventually("the replacement has a VM", func() error { return is("VMs", len(s.vms()), 3) })
		s.refused("stalled", "capi", "rollout", "status", s.name)
		t.Log(s.capi("rollout", "undo", s.name, "--progress-deadline=10m"))
	})
	s.must(is("workers after the undo", s.workers(2), current))
	s.must(is("the providerSpec", string(s.mapiSet().Spec.Template.Spec.ProviderSpec.Value.Raw), working))
	s.rollingOut("False")

	s.must(c.Client.Delete(background, astray))
	c.OC(t, "delete", "poddisruptionbudget,deployment", s.name, "-n", "default")
}

func (s set) rollingOut(status string) {
	s.t.Helper()
	s.oc("wait", "machinedeployment", s.name, "--for=condition=RollingOut="+status, "--timeout="+s.c.Timeout.String())
}

func (s set) upToDate(count int32) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%d machines are up to date", count), func() error {
		return is("UP-TO-DATE", ptr.Deref(s.deployment().Status.UpToDateReplicas, -1), count)
	})
}

// withinBudgets checks that a set of two gets exactly one VM more, and never loses a Node, or more pods than it may.
func (s set) withinBudgets(pods int, do func()) {
	s.t.Helper()
	seen, err := s.c.ExtremesDuring(background, s.name, s.name, func() error { do(); return nil })
	s.must(err)
	s.must(is("the extremes", seen, sandbox.Extremes{MostVMs: 3, FewestNodes: 2, FewestPods: pods}))
}
