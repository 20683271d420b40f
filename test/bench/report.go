package main

import (
	"fmt"
	"runtime"
	"strings"
	"text/tabwriter"
	"time"
)

type rowID string

const (
	rowOne      rowID = "one"
	rowTwenty   rowID = "twenty"
	rowLimited  rowID = "limited"
	rowDelete   rowID = "delete"
	rowRequests rowID = "requests"
	rowRestart  rowID = "restart"
	rowMigrate  rowID = "migrate"
	rowIdle     rowID = "idle"
	rowMemory   rowID = "memory"
)

var allRows = []rowID{rowOne, rowTwenty, rowLimited, rowDelete, rowRequests, rowRestart, rowMigrate, rowIdle, rowMemory}

// The sizes of the work.
const (
	few        = 20
	many       = 200
	most       = 1000
	sets       = 10
	prismLimit = 30
)

// figure is one measurement.
type figure struct {
	// value is in the target's unit.
	value float64
	text  string
	// spoiled misses the target whatever the value.
	spoiled bool
	// profile says where the time went.
	profile string
}

func timed(took, floor time.Duration) figure {
	ratio := took.Seconds() / floor.Seconds()
	return figure{value: ratio, text: fmt.Sprintf("%.1f s, %.1f × floor", took.Seconds(), ratio)}
}

type figures map[rowID]figure

type results struct {
	floors           map[rowID]time.Duration
	capibridge, mapi figures
}

// row is a line of the table. Its target is an upper limit.
type row struct {
	work   string
	target float64
	unit   string
}

func rows(o options) map[rowID]row {
	return map[rowID]row{
		rowOne:      {"oc scale by 1, until it has an address", 1.5, "× floor"},
		rowTwenty:   {fmt.Sprintf("By %d", o.size(few)), 2.5, "× floor"},
		rowLimited:  {fmt.Sprintf("By %d, Prism allowing %d requests a second", o.size(many), prismLimit), 2.5, "× floor, none failed"},
		rowDelete:   {fmt.Sprintf("Deleting %d drained machines", o.size(few)), 5, "× floor"},
		rowRequests: {fmt.Sprintf("Prism requests per machine, creating %d", o.size(few)), 5, "each"},
		rowRestart:  {fmt.Sprintf("Prism requests on a restart with %d machines", o.size(many)), 10, "in all"},
		rowMigrate:  {fmt.Sprintf("Migrating %d machines in %d sets", sets*o.size(few), sets), 15, "× one set"},
		rowIdle:     {fmt.Sprintf("API server writes in %s idle, leases aside", o.idle), 0, "writes"},
		rowMemory:   {fmt.Sprintf("Resident memory at %d machines", sets*o.size(most/sets)), 200, "MiB each"},
	}
}

func (r results) table(o options) string {
	var out strings.Builder
	fmt.Fprintf(&out, "Simulated Prism: standard profile, API %s. %d CPUs, %s/%s.\n", o.prismAPI, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	if o.shrink > 1 {
		out.WriteString("The work was shrunk, so the targets do not apply.\n")
	}
	out.WriteString("\n")
	w := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "WORK\tFLOOR\tMAPI\tCAPIBRIDGE\tTARGET\tMET")
	for _, id := range allRows {
		if !o.wants(id) {
			continue
		}
		row, floor, met := rows(o)[id], "-", "-"
		if d, measured := r.floors[id]; measured {
			floor = fmt.Sprintf("%.1f s", d.Seconds())
		}
		if ours, measured := r.capibridge[id]; measured && o.shrink == 1 {
			met = "no"
			if ours.value <= row.target && !ours.spoiled {
				met = "yes"
			}
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%g %s\t%s\n", row.work, floor, r.mapi.text(id), r.capibridge.text(id), row.target, row.unit, met)
	}
	_ = w.Flush() // It writes to memory.
	for _, id := range allRows {
		if profile := r.capibridge[id].profile; profile != "" {
			fmt.Fprintf(&out, "\n%s:\n%s", rows(o)[id].work, profile)
		}
	}
	return out.String()
}

func (f figures) text(id rowID) string {
	if figure, measured := f[id]; measured {
		return figure.text
	}
	return "not measured"
}
