package main

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAnAutoscalerMustBeAProgram(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	text := filepath.Join(dir, "text")
	g.Expect(os.WriteFile(text, nil, 0o600)).To(Succeed())
	for _, path := range []string{filepath.Join(dir, "missing"), text, dir} {
		cmd := upCommand()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetArgs([]string{"--dir", dir, "--autoscaler", path})
		g.Expect(cmd.ExecuteContext(t.Context())).To(MatchError(And(HavePrefix("--autoscaler: "), ContainSubstring(path))))
	}
}
