package sandbox

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// Command prepares a program to run as it would in a shell that has sourced the sandbox's env file.
func (s *Sandbox) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if program == tools.OC {
		program = s.programs.Path(program)
	} else if path, err := exec.LookPath(filepath.Join(s.BinDir(), program)); err == nil {
		program = path
	}
	cmd := exec.CommandContext(ctx, program, args...)
	// A home of its own keeps a developer's settings and plugins out.
	cmd.Env = append(s.Env(), "HOME="+s.stateFile("home"), "PATH="+strings.Join(append(s.Path(), os.Getenv("PATH")), ":"))
	return cmd
}
