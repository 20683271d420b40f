package command

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

var prismFlags = []string{"--prism-central", "prism.example", "--element", "a", "--subnet", "b"}

func TestInstallPutsMachineSetsInFront(t *testing.T) {
	files := ipiFiles(t)
	files["openshift/autoscaler.yaml"] = "{kind: MachineAutoscaler, spec: {scaleTargetRef: {name: lab-x7k2p-worker-1}}}"
	d := newDirectory(t, files)
	d.Expect(d.install("ipi").err).To(ContainSubstring(`will find no MachineSet "lab-x7k2p-worker-1"`))
	d.Expect(d.install("ipi", "--machinesets").err).NotTo(ContainSubstring("warning"))
	pools := objectsOf(d, offline("", "generate", "-o", "json", "-f", inputs+"infrastructure.yaml", "-f", filepath.Join(d.path, configFile)))
	d.Expect(pools.deployments).To(And(HaveLen(2), asksForMachineSet("true")))

	own := write(t, filepath.Join(t.TempDir(), "pools.yaml"), "name: a\n---\n{name: b, machineSet: false}")
	inFront := func(want bool) OmegaMatcher { return HaveField("MachineSet", HaveValue(Equal(want))) }
	for method, files := range map[string]map[string]string{"assisted": nil, "agent": {"install-config.yaml": exampleConfig(t)}} {
		d := newDirectory(t, files)
		d.Expect(d.install(method, "--machinesets", "--pool", own).code).To(BeZero())
		d.Expect(d.spec(configFile).WorkerPools).To(HaveExactElements(inFront(true), inFront(true), inFront(false)))
	}
}

func TestInstallRefusesMachineSetsWithoutTheMachineAPI(t *testing.T) {
	const minimal = "capabilities: {baselineCapabilitySet: None, additionalEnabledCapabilities: [Ingress"
	own := write(t, filepath.Join(t.TempDir(), "pool.yaml"), "{name: a, machineSet: true}")
	for _, c := range []struct{ method, config, want string }{
		{"agent", "platform: {none: {}}", "has platform none"},
		{"assisted", exampleConfig(t) + minimal + "]}", "leaves out the MachineAPI capability"},
		{"upi", "", "run only on platform nutanix"},
		{"upi", exampleConfig(t) + minimal + ", MachineAPI]}", ""},
	} {
		d := newDirectory(t, nil)
		if c.config != "" {
			write(t, filepath.Join(d.path, "install-config.yaml"), c.config)
		}
		for _, ask := range []string{"--machinesets", "--pool=" + own} {
			got := d.install(c.method, append([]string{ask}, prismFlags...)...)
			d.Expect(got.err).To(ContainSubstring(c.want))
			d.Expect(got.code == 0).To(Equal(c.want == ""), got.err)
		}
		d.Expect(d.install(c.method, prismFlags...).code).To(BeZero())
	}
}
