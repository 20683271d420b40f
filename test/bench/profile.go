package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/capibridge/capibridge/test/sandbox"
)

// settle lets the last work die down, so that a row is charged only with its own.
const settle = 3 * time.Second

// timing is how long some work took, and what the cluster spent on it.
type timing struct {
	took time.Duration
	// cpu is in seconds, by program, and requests are to the API server, by account.
	cpu, requests map[string]float64
}

// profile times a scaling, and logs its requests in detail.
func (c *cluster) profile(ctx context.Context, sets []string, n int) (t timing, err error) {
	if err := pause(ctx, settle); err != nil {
		return t, err
	}
	start, before := time.Now(), cpuTimes()
	if t.took, err = c.scale(ctx, sets, n); err != nil {
		return t, err
	}
	t.cpu, t.requests = map[string]float64{}, map[string]float64{}
	for program, used := range cpuTimes() {
		t.cpu[program] = (used - before[program]).Seconds()
	}
	all, err := c.APIRequests()
	during := slices.DeleteFunc(slices.Clone(all), func(r sandbox.APIRequest) bool {
		return r.Time.Before(start) || r.Time.After(start.Add(t.took))
	})
	for _, r := range during {
		t.requests[account(r)]++
	}
	log.Printf("API server requests: %s", tally(during, func(r sandbox.APIRequest) string {
		return fmt.Sprintf("%s %s %s.%s %s %d", account(r), r.Verb, r.Resource, r.Group, r.Subresource, r.Code)
	}))
	return t, err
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
	return fmt.Sprintf("  CPU seconds: %s\n  API requests: %s\n", shares(t.cpu, "%.1f"), shares(t.requests, "%.0f"))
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
