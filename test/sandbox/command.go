package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/capibridge/capibridge/test/sandbox/process"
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

func (s *Sandbox) run(ctx context.Context, program string, args ...string) error {
	var output strings.Builder
	cmd := s.Command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	err := process.StartCommand(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, &output)
	}
	s.log.Info("Ran a command", "command", cmd.String(), "output", output.String())
	return nil
}
