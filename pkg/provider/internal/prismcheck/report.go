package prismcheck

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// Report is the result of a run. It has no credential, user name or address.
type Report struct {
	// Releases are those of Prism Central and its Elements.
	Releases    []string
	Assumptions []Finding
	Permissions []Finding
	// Deleted counts the VMs that were made and deleted.
	Deleted int
	// Unfinished says why the run is incomplete, and what it may have left behind.
	Unfinished []string
	// NeedsAttention means that an assumption is broken, or that a permission which is always needed is missing.
	NeedsAttention bool
}

func (c *check) report() *Report {
	r := &Report{Deleted: c.deleted, Unfinished: c.unfinished}
	for _, cluster := range c.clusters {
		product := "AOS "
		if cluster.Central {
			product = "Prism Central "
		}
		r.Releases = append(r.Releases, product+printable(cmp.Or(cluster.Version, "of an unknown release")))
	}
	slices.Sort(r.Releases)
	r.Releases = slices.Compact(r.Releases)

	for _, a := range assumptions {
		for _, api := range a.apis {
			f := c.finding(a.name, api, a.unsettled)
			r.Assumptions, r.NeedsAttention = append(r.Assumptions, f), r.NeedsAttention || f.Verdict == Broken
		}
	}
	for _, p := range permissions {
		for _, api := range p.apis {
			if c.skipped[api] == "" {
				f := c.finding(p.name, api, p.unsettled)
				r.Permissions, r.NeedsAttention = append(r.Permissions, f), r.NeedsAttention || f.Verdict == Missing && p.onlyFor == ""
			}
		}
	}
	return r
}

// finding returns the verdict on a subject, or says why there is none.
func (c *check) finding(name string, api prism.Version, unsettled string) Finding {
	if f, ok := c.found[subject{name, api}]; ok {
		return f
	}
	switch {
	case c.skipped[api] != "":
		unsettled = c.skipped[api]
	case unsettled != needsVM || !c.CreateVM:
	case c.madeThrough != "" && c.madeThrough != api:
		unsettled = "needs --create-vm --api " + string(api)
	default:
		unsettled = ""
	}
	return Finding{name, api, NotChecked, cmp.Or(unsettled, "the check did not get that far")}
}

// Write prints the report.
func (r *Report) Write(to io.Writer) error {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Releases: %s\n", cmp.Or(strings.Join(r.Releases, ", "), "not known"))
	for _, table := range []struct {
		title    string
		findings []Finding
	}{{"ASSUMPTION", r.Assumptions}, {"PERMISSION", r.Permissions}} {
		fmt.Fprintf(w, "\n%s\tAPI\tVERDICT\tDETAIL\n", table.title)
		for _, f := range table.findings {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", f.Name, cmp.Or(f.API, "-"), f.Verdict, cmp.Or(f.Detail, "-"))
		}
	}
	tally := map[Verdict]int{}
	for _, f := range slices.Concat(r.Assumptions, r.Permissions) {
		tally[f.Verdict]++
	}
	fmt.Fprintf(w, "\n%d hold, %d broken, %d granted, %d missing, %d not checked.\n", tally[Holds], tally[Broken], tally[Granted], tally[Missing], tally[NotChecked])
	if r.Deleted > 0 {
		fmt.Fprintf(w, "VMs made and deleted: %d.\n", r.Deleted)
	}
	for _, why := range r.Unfinished {
		fmt.Fprintln(w, "NOT FINISHED:", why)
	}
	return w.Flush()
}
