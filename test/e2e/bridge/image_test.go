package bridge_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

// aNewBootImage is the only story on its cluster in which Prism downloads an image.
func aNewBootImage(t *testing.T, c *e2e.Cluster) {
	g := NewWithT(t)
	legacy, migrated, pool := newSet(t, c, "image-legacy", 0), newSet(t, c, "image-migrated", 1), newSet(t, c, "image-pool", 0)
	migrated.capi("migrate", migrated.name, pool.name)
	pool.capi("detach", pool.name)
	old, before := migrated.workers(1), c.Prism.Images()
	update := []string{"capi", "update-image", legacy.name, migrated.name, pool.name}

	migrated.oc("create", "clusterrolebinding", "image-reader", "--clusterrole=capibridge-reader", "--user=image-reader", "--user=image-admin")
	migrated.oc("create", "rolebinding", "image-admin", "--clusterrole=capibridge-machine-admin", "--user=image-admin")
	migrated.refused("coreos-bootimages", append(update, "--as=image-reader", "--dry-run=client")...)
	const inMCO = "--namespace=openshift-machine-config-operator"
	c.OC(t, "create", "role", "read-boot-images", inMCO, "--verb=get", "--resource=configmaps", "--resource-name=coreos-bootimages")
	c.OC(t, "create", "rolebinding", "read-boot-images", inMCO, "--role=read-boot-images", "--user=image-reader", "--user=image-admin")
	migrated.exits(0, "(dry run)", append(update, "--as=image-reader", "--dry-run=client")...)
	migrated.refused("forbidden", append(update, "--as=image-reader")...)
	migrated.refused("ask a cluster administrator", append(update, "--as=image-admin")...)

	const token = "a-token-for-the-mirror"
	address, file := "https://mirror.sandbox.invalid/rhcos.qcow2?token="+token, filepath.Join(t.TempDir(), "url")
	g.Expect(os.WriteFile(file, []byte(address), 0o600)).To(Succeed())
	c.Invariants.AddSecret(token)
	c.Prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, FailTask: "Checksum mismatch for " + address})
	migrated.refused("Checksum mismatch", append(update, "--url-file", file)...)
	g.Expect(migrated.mapiSet().Spec.Template).To(HaveField("Spec.ProviderSpec.Value.Raw", ContainSubstring(`"`+c.Name+`-rhcos"`)))

	c.Prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, Drop: true, SlowTask: 2 * time.Second})
	var runs sync.WaitGroup
	for range 2 {
		runs.Go(func() { migrated.exits(0, pool.name, update...) })
	}
	runs.Wait()
	images := c.Prism.Images()
	g.Expect(images).To(HaveLen(len(before) + 1))
	var image prismsim.Image
	g.Expect(images).To(ContainElement(HaveField("SourceURL", sandbox.BootImageURL), &image))
	g.Expect(image).To(And(HaveField("SHA256", strings.Repeat("ab", 32)), HaveField("Categories", HaveKey(c.TeardownCategory()))))
	g.Expect(strings.Count(c.OC(t, update...), "already has the image "+image.Name)).To(Equal(3))
	g.Expect(migrated.workers(1)).To(Equal(old))

	legacy.scale("machineset", 1)
	pool.scale("machinedeployment", 1)
	migrated.capi("update-image", migrated.name, "--rollout")
	g.Expect(migrated.workers(1)).NotTo(Equal(old))
	c.WaitForWorkers(t, legacy.name, 1)
	c.WaitForDeployment(t, pool.name, 1)
	for _, s := range []set{legacy, migrated, pool} {
		g.Expect(s.vms()).To(ConsistOf(HaveField("Settings.Disks", ContainElement(HaveField("ImageUUID", image.UUID)))), s.name)
	}
	migrated.eventually("the requests and their Secret are gone", func() error {
		return is("a leftover", strings.Contains(migrated.oc("get", "nutaniximages,secrets", "-o=name"), "update-image"), false)
	})
}
