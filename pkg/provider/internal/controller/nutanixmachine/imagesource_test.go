package nutanixmachine

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

func TestAFailedDownloadHadItsChecksumAndDoesNotShowItsURL(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		withoutPrerequisites(f)
		address, digest := "https://mirror.invalid/a?token=t0ken", strings.Repeat("0f", 32)
		edit(f, "demo", func(c *infrav1.NutanixCluster) {
			c.Spec.CreateIfMissing.Images[0].URL, c.Spec.CreateIfMissing.Images[0].SHA256 = address, digest
		})
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, FailTask: "403 from " + address})
		f.add("a")
		f.within(time.Minute, "the failure shows", func() bool { return strings.Contains(f.ready("a").Message, "403 from") })
		f.Expect(f.ready("a").Message).NotTo(ContainSubstring("t0ken"))
		f.awaitVM("a")
		f.Expect(f.prism.Images()).To(ConsistOf(HaveField("SHA256", digest)))
	})
}
