package command

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/api/names"
)

func TestGenerateKeepsAStrategyAndAHealthCheck(t *testing.T) {
	c := newCluster(t)
	first := c.applyPool("web --subnet vlan --strategy RollingUpdate --max-surge 25% --health-check")
	c.Expect(yaml.Marshal(first.deployments[0].Spec.Rollout.Strategy)).To(MatchYAML(`{type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}`))
	c.Expect(yaml.Marshal(first.checks[0].Spec)).To(MatchYAML(`{
clusterName: lab-x7k2p, selector: {matchLabels: {cluster.x-k8s.io/cluster-name: lab-x7k2p, cluster.x-k8s.io/deployment-name: lab-x7k2p-web}},
checks: {nodeStartupTimeoutSeconds: 1800, unhealthyNodeConditions: [{type: Ready, status: "False", timeoutSeconds: 300}, {type: Ready, status: Unknown, timeoutSeconds: 300}]},
remediation: {triggerIf: {unhealthyLessThanOrEqualTo: 1}}}`))
	c.create(first.checks[0].DeepCopy())
	edit(c, web, func(md *clusterv1.MachineDeployment) {
		for _, record := range []string{names.PreviousTemplateAnnotation, names.WorkingTemplateAnnotation, names.ClearanceAnnotation} {
			md.Annotations[record] = "the operator's"
		}
	})
	c.Expect(objectsOf(c, c.generate("web"))).To(Equal(first))

	changed := objectsOf(c, c.generate("web --max-unavailable 2 --max-unhealthy 40%"))
	c.Expect(yaml.Marshal(changed.deployments[0].Spec.Rollout.Strategy.RollingUpdate)).To(MatchYAML(`{maxSurge: 25%, maxUnavailable: 2}`))
	c.Expect(changed.checks[0].Spec.Checks).To(Equal(first.checks[0].Spec.Checks))
	c.Expect(changed.checks[0].Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo.String()).To(Equal("40%"))

	copied := objectsOf(c, c.generate("api --from web --unhealthy-after 90s")).checks[0]
	c.Expect(copied.Spec.Selector.MatchLabels).To(HaveKeyWithValue(clusterv1.MachineDeploymentNameLabel, "lab-x7k2p-api"))
	c.Expect(copied.Spec.Checks.UnhealthyNodeConditions).To(And(HaveLen(2), HaveEach(HaveField("TimeoutSeconds", HaveValue(BeEquivalentTo(90))))))

	dropped := c.generate("web --strategy OnDelete --health-check=false")
	c.Expect(yaml.Marshal(objectsOf(c, dropped).deployments[0].Spec.Rollout.Strategy)).To(MatchYAML(`{type: OnDelete}`))
	c.Expect(objectsOf(c, dropped).checks).To(BeEmpty())
	c.Expect(dropped.err).To(ContainSubstring("oc delete machinehealthcheck.cluster.x-k8s.io " + web + "-health"))
}

func TestGenerateRefusesAStrategyOrHealthCheckThatCannotWork(t *testing.T) {
	c := newCluster(t)
	c.applyPool("web --subnet vlan")
	for flags, want := range map[string]string{
		"--strategy Rolling":                          `strategy.type: "Rolling" is not OnDelete or RollingUpdate`,
		"--max-surge 2":                               "only RollingUpdate has budgets",
		"--strategy RollingUpdate --max-surge 0":      "strategy.maxUnavailable: must be at least 1",
		"--strategy RollingUpdate --max-surge 200%":   "strategy.maxSurge: must be a number",
		"--strategy RollingUpdate --machineset":       "must be OnDelete for a pool with a MachineSet",
		"--health-check --max-unhealthy -1":           "healthCheck.maxUnhealthy: must be a number",
		"--health-check --unhealthy-after 300":        "such as 5m",
		"--strategy RollingUpdate --max-surge plenty": "strategy.maxSurge: must be a number",
	} {
		for _, pool := range []string{"web ", "new "} {
			got := c.generate(pool + flags)
			c.Expect(got.err).To(ContainSubstring(want), pool+flags)
			c.Expect(got.code).NotTo(BeZero())
			c.Expect(got.out).To(BeEmpty())
		}
	}
}

func TestGenerateWarnsThatANewStrategyReplacesNothing(t *testing.T) {
	c := newCluster(t)
	c.applyPool("web --subnet vlan")
	c.Expect(c.generate("web --strategy RollingUpdate").err).To(ContainSubstring("run 'oc capi rollout start " + web + "' first"))
}

func TestGenerateSaysWhatPrismHasNotBeenAsked(t *testing.T) {
	c := newCluster(t)
	c.applyPool("web --subnet vlan --os-image mine")
	c.Expect(c.generate("api --subnet vlan --os-image mine").err).NotTo(ContainSubstring("Prism"))
	c.Expect(c.generate("api --subnet vlan --os-image nope").err).To(ContainSubstring("asked about the image of pool api; once this is applied, 'oc capi status lab-x7k2p-api'"))
}
