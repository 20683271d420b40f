package command

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

const agentManifestFile = "cluster-manifests/agent-cluster-install.yaml"

// agentManifest is what the Agent-based Installer leaves of an install-config.
func agentManifest(requirements string) string {
	overrides := fmt.Sprintf(`{"platform": {"nutanix": {"prismCentral": {"endpoint": {"address": "prism.example", "port": 9440}}, `+
		`"prismElements": [{"uuid": %q}], "subnetUUIDs": [%q]}}}`, elementA, subnetA)
	return fmt.Sprintf("{kind: AgentClusterInstall, metadata: {annotations: {agent-install.openshift.io/install-config-overrides: %q}}, "+
		"spec: {platformType: Nutanix, provisionRequirements: {%s}}}", overrides, requirements)
}

func TestInstallAgentTakesItsCountFromTheManifest(t *testing.T) {
	for requirements, want := range map[string]struct {
		replicas int
		warning  string
	}{"controlPlaneAgents: 3": {0, "workerAgents: is 0"}, "workerAgents: 2": {2, "workerAgents: the installer waits for 2 workers"}} {
		d := newDirectory(t, map[string]string{agentManifestFile: agentManifest(requirements)})
		got := d.install("agent")
		d.Expect(got.err).To(And(ContainSubstring(want.warning), ContainSubstring("workers get the defaults"), Not(ContainSubstring("waits for 3"))))
		d.Expect(d.spec(configFile).WorkerPools[0].Replicas).To(HaveValue(BeEquivalentTo(want.replicas)))
	}
}

func TestInstallAgentNeedsNoOverrides(t *testing.T) {
	for platform, cloudController := range map[string]bool{"None": false, "Nutanix": true} {
		d := newDirectory(t, map[string]string{agentManifestFile: "{kind: AgentClusterInstall, spec: {platformType: " + platform + "}}"})
		d.Expect(d.install("agent").code).NotTo(BeZero())
		got := d.install("agent", prismFlags...)
		d.Expect(yaml.Marshal(d.spec(configFile))).To(MatchYAML(`{workerPools: [{name: worker, replicas: 0}],
prism: {address: prism.example, cluster: {type: name, name: a}, subnets: [{type: name, name: b}]}}`))
		d.Expect(strings.Contains(got.err, "openshift-cloud-controller-manager")).To(Equal(cloudController))
	}
}

func TestInstallForgetsNothingOnceTheInstallConfigIsConsumed(t *testing.T) {
	d := newDirectory(t, map[string]string{"install-config.yaml": exampleConfig(t)})
	d.Expect(d.install("agent", "--workers", "3", "--node-label", "a=b").code).To(BeZero())
	first, saved := d.spec(configFile), filepath.Join(t.TempDir(), "copy.yaml")
	d.Expect(os.Rename(filepath.Join(d.path, "install-config.yaml"), saved)).To(Succeed())
	write(t, filepath.Join(d.path, agentManifestFile), agentManifest(""))

	refused := d.install("agent", "--workers", "3")
	d.Expect(refused.code).NotTo(BeZero())
	d.Expect(refused.err).To(And(ContainSubstring("prism.failureDomains, worker.failureDomains, worker.memorySize"), ContainSubstring("--install-config")))
	d.Expect(d.install("agent", "--workers", "3", "--node-label", "a=b", "--install-config", saved).code).To(BeZero())
	d.Expect(d.spec(configFile)).To(Equal(first))

	d.Expect(os.Remove(filepath.Join(d.path, agentManifestFile))).To(Succeed())
	d.Expect(d.install("assisted", prismFlags...).err).To(MatchRegexp(`warning: .*an earlier run set .*worker.memorySize`))
}

func TestInstallWarnsOfWhatTheInstallConfigWillCost(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{"replicas: 0", "replicas: 2", "Cluster API makes as many again"},
		{"pullSecret:", "fips: true\npullSecret:", "has no FIPS build"},
		{"pullSecret:", "featureSet: TechPreviewNoUpgrade\npullSecret:", "needs OpenShift 4.22 or later"},
		{"9e02}\n      subnetUUIDs: [7d1f0c52-9a34-4be1-8c07-52e6a1b0c302]", "9e01}\n      subnetUUIDs: [" + subnetA + "]", `"rack-a" and "rack-b" have the same Prism Element`},
	} {
		for _, method := range []string{"agent", "assisted", "upi"} {
			g := NewWithT(t)
			got := offline("", "install", method, "--image", image, "--dry-run", "--dir", t.TempDir(),
				"--install-config", write(t, filepath.Join(t.TempDir(), "config.yaml"), exampleConfig(t, c.old, c.replacement)))
			g.Expect(got.code).To(BeZero(), got.err)
			g.Expect(got.err).To(MatchRegexp("warning: .*" + c.want))
		}
	}
}

func TestInstallRefusesAPreviewFeatureSetBefore422(t *testing.T) {
	for release, works := range map[string]bool{"4.20": false, "4.21": false, "4.22": true, "5.0": true} {
		ipi, config := ipiFiles(t), exampleConfig(t)+"featureSet: CustomNoUpgrade\n"
		ipi["openshift/99_feature-gate.yaml"] = "{kind: FeatureGate, spec: {featureSet: TechPreviewNoUpgrade}}"
		ipi["manifests/cvo-overrides.yaml"] = "{kind: ClusterVersion, spec: {channel: stable-" + release + "}}"
		imageSet := "{kind: ClusterImageSet, metadata: {name: openshift-" + release + ".0-rc.1}}"
		for line, files := range map[string]map[string]string{
			"ipi":   ipi,
			"agent": {"install-config.yaml": config, "cluster-manifests/cluster-image-set.yaml": imageSet},
			"assisted --openshift-version " + release: {"install-config.yaml": config},
		} {
			d := newDirectory(t, files)
			got := offline("", append(strings.Fields("install "+line), "--image", image, "--dry-run", "--dir", d.path)...)
			d.Expect(got.code == 0).To(Equal(works), got.err)
			d.Expect(strings.Contains(got.err, "featureSet")).To(Equal(!works), got.err)
		}
	}
}

func TestInstallRefusesAReleaseThatIsTooOld(t *testing.T) {
	d := newDirectory(t, map[string]string{"install-config.yaml": exampleConfig(t)})
	got := offline("", "install", "assisted", "--openshift-version=4.19", "--image", image, "--dry-run", "--dir", d.path)
	d.Expect(got.code).NotTo(BeZero())
	d.Expect(got.err).To(ContainSubstring("needs OpenShift 4.20 or later"))
}

func TestInstallIPINamesWindowsAndUnknownKeys(t *testing.T) {
	files := ipiFiles(t)
	files["openshift/windows.yaml"] = read(t, inputs+"windows.yaml") + "          guestOS: {family: windows}\n"
	d := newDirectory(t, files)
	d.Expect(d.install("ipi").err).To(MatchRegexp(`error: .*guestOS: unknown field \(--allow-unknown-fields`))
	got := d.install("ipi", "--allow-unknown-fields")
	d.Expect(got.code).To(BeZero(), got.err)
	d.Expect(got.err).To(And(MatchRegexp(`warning: .*guestOS: unknown field`), MatchRegexp(`warning: .*windows.yaml: .* is for Windows`)))
}

func TestInstallListsTheStepsWithoutWhichWorkersAreOfNoUse(t *testing.T) {
	for method, files := range map[string]map[string]string{"assisted": nil, "agent": {"install-config.yaml": exampleConfig(t)}} {
		d := newDirectory(t, files)
		d.Expect(d.install(method).err).To(And(ContainSubstring("openshift-cloud-controller-manager"), ContainSubstring(`"mastersSchedulable":false`)))
	}
}

func TestInstallReportsToScripts(t *testing.T) {
	d := newDirectory(t, map[string]string{"install-config.yaml": exampleConfig(t) + "fips: true\n"})
	run := func(flags string) (report runReport, code int) {
		got := offline("", append(strings.Fields("install agent -o json --workers 2 --machinesets "+flags), "--image", image, "--dir", d.path)...)
		d.Expect(json.Unmarshal([]byte(got.out), &report)).To(Succeed(), got.err)
		return report, got.code
	}
	dry, _ := run("--dry-run=server")
	d.Expect(d.files()).NotTo(HaveKey(configFile))
	done, code := run("")
	d.Expect([]any{code, done.Command, done.Result, done.DryRun, dry.DryRun}).To(Equal([]any{exitDone, "install", outcomeDone, false, true}))
	d.Expect(done.Items).To(Equal([]setResult{{
		Kind: "WorkerPool", Name: "worker", Result: outcomeDone, Reason: reasonAsExpected, Message: "2 workers in rack-a, rack-b, with a MachineSet in front",
	}}))
	d.Expect(done.Actions).To(ContainElement(actionResult{Target: filepath.Join(d.path, configFile), Action: "created"}))
	d.Expect(done.Warnings).To(ConsistOf(ContainSubstring("FIPS")))
	dry.DryRun = false
	d.Expect(dry).To(Equal(done))

	again, _ := run("")
	d.Expect(again.Items).To(ConsistOf(HaveField("Result", outcomeUnchanged)))
	for _, flags := range []string{"--memory 1Gi", "--memory 1Gi --dry-run"} {
		refused, code := run(flags)
		d.Expect([]any{code, refused.Result, refused.Reason}).To(Equal([]any{exitFailed, outcomeRefused, reasonInvalidInput}))
		d.Expect(refused.Message).To(ContainSubstring("memorySize"))
	}
}
