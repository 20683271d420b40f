// Command compat checks that the working tree keeps what an older release
// promised: its Go API, its CRDs' fields, the objects of its manifests, and the
// commands, flags and make targets that its manual shows. Run it with make verify-compat.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/capibridge/capibridge/test/oldrelease"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// A check compares the trees in two folders, each with its programs built in bin/.
// It returns a line for each promise that is broken, and how many things it compared.
type check func(ctx context.Context, oldDir, newDir string) (broken []string, compared int, err error)

func main() {
	from := flag.String("from", "", "The git ref of the release. The default is the one in "+oldrelease.RefFile+".")
	flag.Parse()
	if err := run(context.Background(), *from); err != nil {
		fmt.Fprintln(os.Stderr, "compat:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, from string) error {
	checkout, err := tools.Checkout()
	if err != nil {
		return err
	}
	release, err := oldrelease.Extract(ctx, checkout, from)
	if err != nil {
		return err
	}
	if err := release.Build(ctx); err != nil {
		return err
	}
	total := 0
	for _, c := range []struct {
		what string
		run  check
	}{
		{"Go packages", checkGoAPI},
		{"CRD fields", checkCRDs},
		{"objects in manifests", checkManifests},
		{"commands and flags", checkCommands},
		{"make targets", checkMakeTargets},
	} {
		broken, compared, err := c.run(ctx, release.Dir, checkout)
		if err != nil {
			return fmt.Errorf("comparing %s: %w", c.what, err)
		}
		if compared == 0 {
			return fmt.Errorf("found no %s in %s", c.what, release.Dir)
		}
		fmt.Printf("Compared %d %s with %.7s: %d broken\n", compared, c.what, release.Commit, len(broken))
		for _, line := range broken {
			fmt.Println("  " + line)
		}
		total += len(broken)
	}
	if total > 0 {
		return fmt.Errorf("the working tree breaks what %.7s promised: put back what is listed above", release.Commit)
	}
	return nil
}
