// Command bench measures capibridge in the sandbox, beside the floor that the
// simulated Prism sets, and prints a table. docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/capibridge/capibridge/test/prismsim"
)

type options struct {
	rows         []rowID
	dir          string
	prismAPI     prismsim.API
	mapiProvider string
	mapiAtScale  bool
	shrink       int
	idle         time.Duration
}

func (o options) wants(rows ...rowID) bool {
	return slices.ContainsFunc(rows, func(r rowID) bool { return slices.Contains(o.rows, r) })
}

// size is how many machines stand for n.
func (o options) size(n int) int { return max(1, n/o.shrink) }

func main() {
	log.SetFlags(log.Ltime)
	o, err := parse(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	results, err := run(ctx, o)
	stop()
	// What was measured before a failure is still worth having.
	fmt.Print(results.table(o))
	if err != nil {
		fmt.Fprintf(os.Stderr, "bench: %v\nThe logs are under %s\n", err, o.dir)
		os.Exit(1)
	}
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	all := make([]string, len(allRows))
	for i, id := range allRows {
		all[i] = string(id)
	}
	rows := flags.String("rows", "", "the rows to measure, with commas: "+strings.Join(all, ", ")+" (default all)")
	api := flags.String("prism-api", "both", "what the provider is served: v3, v4 or both")
	flags.StringVar(&o.dir, "dir", "bin/bench-runs", "where the sandboxes keep their logs")
	flags.StringVar(&o.mapiProvider, "mapi-provider", "", "a build of the Machine API's Nutanix provider, to measure too")
	flags.BoolVar(&o.mapiAtScale, "mapi-at-scale", false, "also have that provider create 200 machines, one at a time, which takes 35 minutes")
	flags.IntVar(&o.shrink, "shrink", 1, "divide every number of machines by this, to try the benchmark out")
	flags.DurationVar(&o.idle, "idle", 2*time.Minute, "how long to count idle writes for")
	_ = flags.Parse(args) // ExitOnError.

	o.rows, o.prismAPI = allRows, prismsim.API(*api)
	if *rows != "" {
		o.rows = nil
		for name := range strings.SplitSeq(*rows, ",") {
			if name = strings.TrimSpace(name); !slices.Contains(all, name) {
				return o, fmt.Errorf("--rows: %q is not one of %s", name, strings.Join(all, ", "))
			}
			o.rows = append(o.rows, rowID(name))
		}
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !slices.Contains([]prismsim.API{prismsim.V3, prismsim.V4, prismsim.Both}, o.prismAPI):
		return o, fmt.Errorf("--prism-api: %q is not v3, v4 or both", *api)
	case o.shrink < 1:
		return o, fmt.Errorf("--shrink: %d is less than 1", o.shrink)
	case o.mapiProvider == "":
		return o, nil
	}
	if _, err := os.Stat(o.mapiProvider); err != nil {
		return o, fmt.Errorf("--mapi-provider: %w", err)
	}
	o.mapiProvider, err = filepath.Abs(o.mapiProvider)
	return o, err
}
