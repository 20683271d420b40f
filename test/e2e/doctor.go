package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"
)

// doctorPause keeps a wait from running the command many times a second.
const doctorPause = 500 * time.Millisecond

// Diagnosis is what oc capi doctor prints as JSON.
type Diagnosis struct {
	Healthy         bool
	Problems, Notes []Finding
}

// Finding is one of doctor's problems or notes.
type Finding struct {
	Code, Cause       string
	Objects, Commands []string
}

// Doctor runs oc capi doctor once, and checks that its exit code agrees with what it prints.
func (c *Cluster) Doctor(t testing.TB, flags ...string) (d Diagnosis) {
	t.Helper()
	got := c.Run(t, "oc-capi", append([]string{"doctor", "-o=json"}, flags...)...)
	if err := json.Unmarshal([]byte(got.Stdout), &d); err != nil || d.Healthy != (got.ExitCode == 0) || d.Healthy != (len(d.Problems) == 0) {
		t.Fatalf("oc capi doctor exited with code %d:\n%s%s", got.ExitCode, got.Stdout, got.Stderr)
	}
	return d
}

// DoctorFinds waits until doctor's problems have exactly these codes, in any order. With none, it waits for health.
func (c *Cluster) DoctorFinds(t testing.TB, codes ...string) Diagnosis {
	t.Helper()
	return c.awaitDoctor(t, fmt.Sprint("doctor finds exactly ", codes), func(d Diagnosis) bool {
		var found []string
		for _, f := range d.Problems {
			found = append(found, f.Code)
		}
		return slices.Equal(slices.Sorted(slices.Values(found)), slices.Sorted(slices.Values(codes)))
	})
}

// DoctorNames waits for a problem or a note with a code, about an object unless that is "". It suits
// a cluster that other stories share, and a wait that would take minutes to become a problem.
func (c *Cluster) DoctorNames(t testing.TB, code, object string) {
	t.Helper()
	c.awaitDoctor(t, "doctor names "+code+" "+object, func(d Diagnosis) bool {
		return slices.ContainsFunc(slices.Concat(d.Problems, d.Notes), func(f Finding) bool {
			return f.Code == code && (object == "" || slices.Contains(f.Objects, object))
		})
	})
}

func (c *Cluster) awaitDoctor(t testing.TB, what string, accepts func(Diagnosis) bool) (d Diagnosis) {
	t.Helper()
	c.Eventually(t, what, func() error {
		if d = c.Doctor(t); accepts(d) {
			return nil
		}
		time.Sleep(doctorPause)
		return fmt.Errorf("it says %+v", d)
	})
	return d
}
