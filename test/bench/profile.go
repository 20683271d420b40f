package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

// settle lets the last work die down, so that a row is charged only with its own.
const settle = 3 * time.Second

// timing is how long some work took, and what the cluster spent on it.
type timing struct {
	start time.Time
	took  time.Duration
	// cpu is in seconds, by program, and requests are to the API server, by account.
	cpu, requests map[string]float64
	// fenced counts the requests that the fence refused.
	fenced int
}

// profile times a scaling, and logs its requests in detail.
func (c *cluster) profile(ctx context.Context, set string, n int) (t timing, err error) {
	if err := pause(ctx, settle); err != nil {
		return t, err
	}
	before := c.cpuTimes()
	t.start = time.Now()
	if t.took, err = c.scale(ctx, set, n); err != nil {
		return t, err
	}
	t.cpu, t.requests = map[string]float64{}, map[string]float64{}
	for program, used := range c.cpuTimes() {
		t.cpu[program] = (used - before[program]).Seconds()
	}
	during, err := c.requestsBetween(t.start, t.start.Add(t.took))
	for _, r := range during {
		if t.requests[account(r)]++; strings.Contains(r.Message, "ValidatingAdmissionPolicy") {
			t.fenced++
		}
	}
	c.logf("API server requests: %s", tally(during, apiOp))
	return t, err
}

func (c *cluster) requestsBetween(start, end time.Time) ([]sandbox.APIRequest, error) {
	all, err := c.APIRequests()
	return slices.DeleteFunc(slices.Clone(all), func(r sandbox.APIRequest) bool { return r.Time.Before(start) || r.Time.After(end) }), err
}

func apiOp(r sandbox.APIRequest) string {
	return fmt.Sprintf("%s %s %s.%s %s %d", account(r), r.Verb, r.Resource, r.Group, r.Subresource, r.Code)
}

func prismOp(r prismsim.Request) string { return fmt.Sprintf("%s %s %d", r.API, r.Op, r.Status) }

// tally says where a count comes from.
func tally[T any](items []T, key func(T) string) string {
	counts := map[string]int{}
	for _, item := range items {
		counts[key(item)]++
	}
	var lines strings.Builder
	for _, k := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&lines, "\n%6d  %s", counts[k], k)
	}
	return fmt.Sprint(len(items), lines.String())
}

func median(times []timing) timing {
	return slices.SortedFunc(slices.Values(times), func(a, b timing) int { return cmp.Compare(a.took, b.took) })[len(times)/2]
}

func account(r sandbox.APIRequest) string {
	if rest, ok := strings.CutPrefix(r.User, "system:serviceaccount:openshift-"); ok {
		_, name, _ := strings.Cut(rest, ":")
		return name
	}
	return "others"
}

func (t timing) String() string {
	return fmt.Sprintf("  CPU seconds: %s\n  API requests: %s, of which the fence refused %d\n", shares(t.cpu, "%.1f"), shares(t.requests, "%.0f"), t.fenced)
}

// shares gives a total and its parts, the largest first.
func shares(parts map[string]float64, format string) string {
	var total float64
	var listed []string
	for _, name := range slices.SortedFunc(maps.Keys(parts), func(a, b string) int {
		return cmp.Or(cmp.Compare(parts[b], parts[a]), cmp.Compare(a, b))
	}) {
		total += parts[name]
		listed = append(listed, fmt.Sprintf("%s "+format, name, parts[name]))
	}
	return fmt.Sprintf(format+" (%s)", total, strings.Join(listed, ", "))
}
