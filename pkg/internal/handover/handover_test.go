package handover

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

const (
	mapi = bridgev1.AuthorityMachineAPI
	capi = bridgev1.AuthorityClusterAPI
)

func TestTarget(t *testing.T) {
	unmoved := bridgev1.HandoverSpec{Phase: bridgev1.PhaseMachineAPI, Target: mapi}
	blocked := bridgev1.HandoverSpec{Phase: bridgev1.PhaseMachineAPI, Target: capi}
	moved := bridgev1.HandoverSpec{Phase: bridgev1.PhaseClusterAPI, Target: capi}
	movedByField := bridgev1.HandoverSpec{Phase: bridgev1.PhaseClusterAPI, Target: capi, RequestedByField: true}
	for name, c := range map[string]struct {
		spec    bridgev1.HandoverSpec
		request Request
		want    bridgev1.Authority
		byField bool
	}{
		"nothing asked":                        {unmoved, Request{}, mapi, false},
		"annotation asks":                      {unmoved, Request{Annotation: capi}, capi, false},
		"annotation beside a default field":    {unmoved, Request{Field: mapi, Annotation: capi}, capi, false},
		"field beside an old annotation":       {unmoved, Request{Field: capi, Annotation: mapi}, capi, true},
		"misspelt annotation":                  {moved, Request{Annotation: "machineapi"}, capi, false},
		"withdrawn before it started":          {blocked, Request{}, mapi, false},
		"old manifest reapplied":               {moved, Request{}, capi, false},
		"old manifest reapplied, with field":   {moved, Request{Field: mapi}, capi, false},
		"rollback by annotation":               {moved, Request{Annotation: mapi}, mapi, false},
		"field still asks":                     {movedByField, Request{Field: capi}, capi, true},
		"annotation takes over from the field": {movedByField, Request{Field: mapi, Annotation: capi}, capi, false},
		"rollback by field":                    {movedByField, Request{Field: mapi}, mapi, false},
	} {
		if got, byField := Target(c.spec, c.request); got != c.want || byField != c.byField {
			t.Errorf("%s: got %s and byField %t, want %s and %t", name, got, byField, c.want, c.byField)
		}
	}
}

func TestEveryPhaseReachesItsTargetBehindTheFence(t *testing.T) {
	for _, start := range []bridgev1.Phase{
		bridgev1.PhaseMachineAPI, bridgev1.PhaseFencing, bridgev1.PhaseAdopting, bridgev1.PhaseReleasing,
		bridgev1.PhaseClusterAPI, bridgev1.PhasePausing, bridgev1.PhaseReturning, bridgev1.PhaseUnfencing,
	} {
		for _, target := range []bridgev1.Authority{mapi, capi} {
			phase := start
			for range 10 {
				redirected := Redirect(phase, target)
				if redirected.Fenced() != phase.Fenced() {
					t.Errorf("turning %s towards %s moves the fence", phase, target)
				}
				phase = After(redirected, target)
				if redirected.Fenced() && !phase.Fenced() && redirected != bridgev1.PhaseReturning {
					t.Errorf("the fence lifts after %s, before the machines are returned", redirected)
				}
				if !redirected.Fenced() && phase.Fenced() && phase != bridgev1.PhaseFencing {
					t.Errorf("%s starts with no proof of the fence", phase)
				}
			}
			if phase.Authority() != target {
				t.Errorf("from %s towards %s: ended in %s", start, target, phase)
			}
		}
	}
}

func TestBudget(t *testing.T) {
	for _, c := range []struct {
		limit            string
		total, elsewhere int
		want             int32
	}{
		{"40%", 6, 0, 2},
		{"40%", 6, 1, 1},
		{"1", 6, 3, 0},
		{"2", 6, 0, 2},
		{"many", 6, 0, 0},
	} {
		limit := intstr.FromString(c.limit)
		if got := Budget(&limit, c.total, c.elsewhere); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
	if got := Budget(nil, 6, 1); got != 5 {
		t.Errorf("with no limit: got %d", got)
	}
}
