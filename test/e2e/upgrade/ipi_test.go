package upgrade_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/installer"
)

// The working tree may be the very commit that it upgrades from, so the overlay names a version.
const overlay = `resources: [install]
images:
- {name: registry.example.com/capibridge, newName: sandbox.invalid/capibridge, newTag: 4.22.1}
patches:
- target: {kind: Deployment}
  patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": "RELEASE_VERSION", "value": "4.22.1"}}]'
`

// TestUpgradeAfterIPI upgrades, with oc apply -k, what the old release's oc capi install put in a new cluster.
func TestUpgradeAfterIPI(t *testing.T) {
	g := NewWithT(t)
	c := e2e.Start(t, e2e.Options{Release: oldRelease(t, "4.22.0"), Installation: sandbox.Installation{Method: installer.IPI, Workers: 2}})
	const pool = sandbox.DefaultName + "-worker"
	dir := t.TempDir()
	g.Expect(os.CopyFS(filepath.Join(dir, "install"), os.DirFS(filepath.Join(e2e.Checkout(t), "config", "install")))).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(overlay), 0o600)).To(Succeed())

	w := observe(t, c)
	defer w.keepsMachines(t)()
	c.OC(t, "scale", "machinedeployment", pool, inMachines, "--replicas=3")
	c.OC(t, "apply", "-k", dir)
	c.WaitForOperator(t, "4.22.1")
	c.WaitForDeployment(t, pool, 3)

	c.OC(t, "scale", "machinedeployment", pool, inMachines, "--replicas=4")
	c.WaitForDeployment(t, pool, 4)
	g.Expect(c.Prism.VMs()).To(HaveLen(4))
	g.Expect(w.stop()).To(HaveExactElements(Not(BeEmpty()), "4.22.1"), "the versions that were ever reported")
}
