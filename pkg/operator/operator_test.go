package operator

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

func TestSetVerbosityIsOptional(t *testing.T) {
	g, profile := NewWithT(t), &tlsProfile{}
	settings := components.Settings{Verbosity: 4, TLS: components.TLS{MinVersion: "VersionTLS13"}}
	o := Options{}
	o.configure(profile)(settings)
	g.Expect(profile.current.Load()).To(Equal(&settings.TLS))

	var level int
	o.SetVerbosity = func(asked int) { level = asked }
	o.configure(profile)(settings)
	g.Expect(level).To(Equal(4))
}

func TestRunNamesTheSettingThatIsWrong(t *testing.T) {
	for message, test := range map[string]struct {
		options Options
		args    []string
	}{
		"RELATED_IMAGE_CAPIBRIDGE": {},
		"not in elsewhere":         {options: Options{Image: "image", PodNamespace: "elsewhere"}},
		"--degraded-after":         {options: Options{Image: "image"}, args: []string{"--degraded-after=0"}},
	} {
		g, flags := NewWithT(t), pflag.NewFlagSet("", pflag.ContinueOnError)
		test.options.AddFlags(flags)
		g.Expect(flags.Parse(test.args)).To(Succeed())
		g.Expect(Run(t.Context(), nil, test.options)).To(MatchError(ContainSubstring(message)))
	}
}
