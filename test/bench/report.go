package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

type rowID string

const (
	rowOne         rowID = "one"
	rowTwenty      rowID = "twenty"
	rowLimited     rowID = "limited"
	rowSmallest    rowID = "smallest"
	rowBusy        rowID = "busy"
	rowDelete      rowID = "delete"
	rowDrainOne    rowID = "drain-one"
	rowDrainTwenty rowID = "drain-twenty"
	rowMade        rowID = "made"
	rowDeleted     rowID = "deleted"
	rowRequests    rowID = "requests"
	rowRestart     rowID = "restart"
	rowGrowth      rowID = "growth"
	rowIdle        rowID = "idle"
	rowMemory      rowID = "memory"
	rowMigrate     rowID = "migrate"
)

var allRows = []rowID{
	rowOne, rowTwenty, rowLimited, rowSmallest, rowBusy, rowDelete, rowDrainOne, rowDrainTwenty,
	rowMade, rowDeleted, rowRequests, rowRestart, rowGrowth, rowIdle, rowMemory, rowMigrate,
}

// The sizes of the work.
const (
	few        = 20
	some       = 50
	many       = 200
	large      = 500
	most       = 1000
	sets       = 10
	prismLimit = 30
)

const providerMemoryTarget = 87

// figure is one measurement: a time, or a value in its target's unit.
type figure struct {
	took  time.Duration
	value float64
	text  string
	// spoiled misses the target whatever the value.
	spoiled bool
	// profile says where the time went.
	profile string
}

// describe puts a time beside its floor, if that is known.
func (f figure) describe(floor time.Duration) string {
	var parts []string
	if f.took > 0 {
		parts = append(parts, fmt.Sprintf("%.1f s", f.took.Seconds()))
	}
	if f.took > 0 && floor > 0 {
		parts = append(parts, fmt.Sprintf("%.2f × floor", f.took.Seconds()/floor.Seconds()))
	}
	return strings.Join(slices.DeleteFunc(append(parts, f.text), func(part string) bool { return part == "" }), ", ")
}

type figures map[rowID]figure

func (f figures) text(id rowID, floor time.Duration) string {
	if figure, measured := f[id]; measured {
		return figure.describe(floor)
	}
	return "not measured"
}

type results struct {
	mu               sync.Mutex
	floors           map[rowID]time.Duration
	capibridge, mapi figures
	// growthBase is the operator's CPU for one more machine in the smaller set.
	growthBase time.Duration
}

func newResults() *results {
	return &results{floors: map[rowID]time.Duration{}, capibridge: figures{}, mapi: figures{}}
}

func (r *results) record(isMAPI bool, row rowID, f figure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if isMAPI {
		r.mapi[row] = f
	} else {
		r.capibridge[row] = f
	}
}

func (r *results) recordFloor(row rowID, took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.floors[row] = took
}

// row is a line of the table. Its target is an upper limit.
type row struct {
	work   string
	target float64
	unit   string
}

// A time's target is a multiple of one of these.
const (
	timesFloor = "× floor"
	timesMAPI  = "× MAPI"
)

func rows(o options) map[rowID]row {
	pods := fmt.Sprintf("%d pods that take %s to stop", podsPerNode, podStopTime)
	return map[rowID]row{
		rowOne:         {"oc scale by 1, until it has an address", 1.35, timesFloor},
		rowTwenty:      {fmt.Sprintf("By %d", o.size(few)), 2, timesFloor},
		rowLimited:     {fmt.Sprintf("By %d, Prism allowing %d requests a second", o.size(many), prismLimit), 4, timesFloor},
		rowSmallest:    {fmt.Sprintf("By %d, on the smallest Prism", o.size(many)), 1.5, timesFloor + ", under 1% refused"},
		rowBusy:        {fmt.Sprintf("By 1 during %d deletions, on the smallest Prism", o.size(some)), 2, "× alone"},
		rowDelete:      {fmt.Sprintf("Deleting %d machines with no pods", o.size(few)), 1, timesMAPI},
		rowDrainOne:    {"Deleting 1 with " + pods, 1, timesMAPI},
		rowDrainTwenty: {fmt.Sprintf("Deleting %d, each with %s", o.size(few), pods), 1, timesMAPI},
		rowMade:        {fmt.Sprintf("API server requests per machine, creating %d", o.size(few)), 50, "each"},
		rowDeleted:     {fmt.Sprintf("API server requests per machine, deleting %d", o.size(few)), 40, "each"},
		rowRequests:    {fmt.Sprintf("Prism requests per machine, creating %d", o.size(few)), 5, "each"},
		rowRestart:     {fmt.Sprintf("Prism requests on a restart with %d machines", o.size(many)), 10, "in all"},
		rowGrowth:      {fmt.Sprintf("Operator's CPU for one more machine, in a set of %d over %d", o.size(large), o.size(some)), 3, "×"},
		rowIdle:        {fmt.Sprintf("API server writes in %s idle, leases aside", o.idle), 0, "writes"},
		rowMemory:      {fmt.Sprintf("Resident memory at %d machines", o.size(most)), 145, fmt.Sprintf("MiB, provider %d", providerMemoryTarget)},
		rowMigrate:     {fmt.Sprintf("Migrating %d machines in %d sets", sets*o.size(few), sets), 15, "× one set"},
	}
}

// verdict is "-" unless all that the target needs was measured.
func (r *results) verdict(id rowID, row row) string {
	ours, measured := r.capibridge[id]
	if ours.took > 0 {
		base := r.floors[id]
		if row.unit == timesMAPI {
			base = r.mapi[id].took
		}
		ours.value, measured = ours.took.Seconds()/base.Seconds(), base > 0
	}
	switch {
	case !measured:
		return "-"
	case ours.value <= row.target && !ours.spoiled:
		return "yes"
	default:
		return "no"
	}
}

func (r *results) table(o options) string {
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
		if o.shrink == 1 {
			met = r.verdict(id, row)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%g %s\t%s\n", row.work, floor, r.mapi.text(id, r.floors[id]), r.capibridge.text(id, r.floors[id]), row.target, row.unit, met)
	}
	_ = w.Flush() // It writes to memory.
	for _, id := range allRows {
		if profile := r.capibridge[id].profile; profile != "" {
			fmt.Fprintf(&out, "\n%s:\n%s", rows(o)[id].work, profile)
		}
	}
	return out.String()
}
