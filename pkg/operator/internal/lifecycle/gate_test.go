package lifecycle

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func TestTheGateWaitsForItsFirstVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, gate, s := NewWithT(t), &Gate{}, healthy()
		g.Expect(gate.Ready(t.Context())).To(HaveField("Temporary()", true), "if none comes")

		time.AfterFunc(time.Second, func() { gate.verdict.Store(s.gateVerdict()) })
		g.Expect(gate.Ready(t.Context())).To(Succeed())

		s.conflict = &cause{"ForeignCRDs", "theirs"}
		gate.verdict.Store(s.gateVerdict())
		g.Expect(gate.Ready(t.Context())).To(And(MatchError("theirs"), HaveField("Temporary()", false)))
	})
}
