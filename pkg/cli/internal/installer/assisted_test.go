package installer

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestNewServiceChecksItsArguments(t *testing.T) {
	const id = "0b9c7c2e-5d0e-4a3c-9a57-1f2e3d4c5b6a"
	g := NewWithT(t)
	g.Expect(NewService("http://assisted.example", id, "token", nil)).Error().To(MatchError(ContainSubstring("only over https")))
	g.Expect(NewService("https://me:secret@assisted.example", id, "", nil)).Error().To(MatchError(Not(ContainSubstring("secret"))))
	g.Expect(NewService("https://assisted.example", "../other", "", nil)).Error().To(MatchError(ContainSubstring("must be the UUID")))
	g.Expect(NewService("https://assisted.example", id, "", []byte("text"))).Error().To(MatchError(ContainSubstring("no PEM certificate")))

	service, err := NewService("http://assisted.example:8090/prefix/", id, "", nil)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(service.manifests.String()).To(Equal("http://assisted.example:8090/prefix/api/assisted-install/v2/clusters/" + id + "/manifests"))
}
