package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// A flag starts a line of help as "-f, --filename" or "--dir", or as "-olm" with Go's own flag package.
	flagInHelp = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?--?(\w[\w-]*)`)
	flagInDocs = regexp.MustCompile(`(?:^|[^\w-])(--?[a-zA-Z][\w-]*)`)
	noSuchFlag = regexp.MustCompile(`unknown (shorthand )?flag|flag provided but not defined`)
)

// command is a program in a tree's bin/, and a subcommand of it, if any.
// It is only ever asked for help, so it does nothing.
type command struct {
	program string
	words   []string
}

func (c command) String() string { return strings.Join(append([]string{c.program}, c.words...), " ") }

func (c command) output(ctx context.Context, dir string, args ...string) (string, error) {
	output, err := exec.CommandContext(ctx, filepath.Join(dir, "bin", c.program), args...).CombinedOutput()
	// Wrong usage is an answer. A crash is not.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() && !strings.Contains(string(output), "\ngoroutine ") {
		err = nil
	}
	if err != nil {
		return "", fmt.Errorf("running %s: %w\n%s", c, err, output)
	}
	return string(output), nil
}

func (c command) help(ctx context.Context, dir string, flags ...string) (string, error) {
	return c.output(ctx, dir, slices.Concat(c.words, flags, []string{"--help"})...)
}

// accepts tries the flag, so that one which is inherited, hidden or deprecated counts.
func (c command) accepts(ctx context.Context, dir, flag string) (bool, error) {
	output, err := c.help(ctx, dir, flag+"=1")
	return !noSuchFlag.MatchString(output), err
}

// subcommands asks cobra's completion of "help". A program without cobra lists none.
func (c command) subcommands(ctx context.Context, dir string) ([]string, error) {
	output, err := c.output(ctx, dir, slices.Concat([]string{"__complete", "help"}, c.words, []string{""})...)
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^([\w-]+)\t`).FindAllStringSubmatch(output, -1) {
		names = append(names, match[1])
	}
	return names, err
}

// commandComparison walks the old release's commands.
type commandComparison struct {
	oldDir, newDir string
	// docs is the old release's manual, and documentedFlags every flag that it shows.
	docs            string
	documentedFlags []string

	broken   []string
	compared int
}

// checkCommands finds the programs, subcommands and flags that the old manual shows, and that are gone.
func checkCommands(ctx context.Context, oldDir, newDir string) (broken []string, compared int, err error) {
	c := &commandComparison{oldDir: oldDir, newDir: newDir}
	if c.docs, err = readManual(oldDir); err != nil {
		return nil, 0, err
	}
	for _, match := range flagInDocs.FindAllStringSubmatch(c.docs, -1) {
		c.documentedFlags = append(c.documentedFlags, match[1])
	}
	programs, err := os.ReadDir(filepath.Join(oldDir, "bin"))
	if err != nil {
		return nil, 0, err
	}
	for _, program := range programs {
		if err := c.compare(ctx, command{program: program.Name()}, nil); err != nil {
			return nil, 0, err
		}
	}
	return c.broken, c.compared, nil
}

// compare checks a command and those below it. flags are the documented ones of the commands above it.
func (c *commandComparison) compare(ctx context.Context, cmd command, flags []string) error {
	help, err := cmd.help(ctx, c.oldDir)
	if err != nil {
		return err
	}
	for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
		for _, flag := range []string{match[1], "--" + match[2]} {
			if slices.Contains(c.documentedFlags, flag) && !slices.Contains(flags, flag) {
				flags = append(slices.Clip(flags), flag)
			}
		}
	}
	before, err := cmd.subcommands(ctx, c.oldDir)
	if err != nil {
		return err
	}
	if len(before) == 0 {
		return c.compareFlags(ctx, cmd, flags)
	}
	after, err := cmd.subcommands(ctx, c.newDir)
	if err != nil {
		return err
	}
	for _, name := range before {
		sub := command{cmd.program, append(slices.Clip(cmd.words), name)}
		if name == "help" || !strings.Contains(c.docs, " "+strings.Join(sub.words, " ")) {
			continue
		}
		c.compared++
		if !slices.Contains(after, name) {
			c.broken = append(c.broken, sub.String()+": removed")
		} else if err := c.compare(ctx, sub, flags); err != nil {
			return err
		}
	}
	return nil
}

func (c *commandComparison) compareFlags(ctx context.Context, cmd command, flags []string) error {
	for _, flag := range flags {
		c.compared++
		if accepted, err := cmd.accepts(ctx, c.newDir, flag); err != nil {
			return err
		} else if accepted {
			continue
		}
		// A flag of a command above may never have been inherited.
		if accepted, err := cmd.accepts(ctx, c.oldDir, flag); err != nil {
			return err
		} else if accepted {
			c.broken = append(c.broken, cmd.String()+" "+flag+": removed")
		}
	}
	return nil
}

// checkMakeTargets finds the targets that the old manual shows, and that are gone.
func checkMakeTargets(_ context.Context, oldDir, newDir string) (broken []string, compared int, err error) {
	docs, err := readManual(oldDir)
	if err != nil {
		return nil, 0, err
	}
	before, err := makeTargets(oldDir)
	if err != nil {
		return nil, 0, err
	}
	after, err := makeTargets(newDir)
	if err != nil {
		return nil, 0, err
	}
	for _, target := range before {
		if !regexp.MustCompile(`\bmake ` + target + `([^\w-]|$)`).MatchString(docs) {
			continue
		}
		compared++
		if !slices.Contains(after, target) {
			broken = append(broken, "make "+target+": removed")
		}
	}
	return broken, compared, nil
}

func makeTargets(dir string) ([]string, error) {
	text, err := readFiles(dir, "Makefile", "hack/make/*.mk")
	var targets []string
	for _, match := range regexp.MustCompile(`(?m)^([a-z][\w-]*):`).FindAllStringSubmatch(text, -1) {
		targets = append(targets, match[1])
	}
	slices.Sort(targets)
	return slices.Compact(targets), err
}

func readManual(dir string) (string, error) {
	return readFiles(dir, "README.md", "docs/*.md", "docs/*/*.md")
}

// readFiles joins the files that match the patterns.
func readFiles(dir string, patterns ...string) (string, error) {
	var text strings.Builder
	for _, pattern := range patterns {
		files, err := fs.Glob(os.DirFS(dir), pattern)
		if err != nil {
			return "", err
		}
		for _, file := range files {
			data, err := os.ReadFile(filepath.Join(dir, file))
			if err != nil {
				return "", err
			}
			fmt.Fprintf(&text, "%s\n", data)
		}
	}
	return text.String(), nil
}
