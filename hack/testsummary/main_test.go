package main

import (
	"strings"
	"testing"
)

const (
	pass = `{"Action":"output","Package":"p","Test":"TestA","Output":"=== RUN   TestA\n"}
{"Action":"output","Package":"p","Test":"TestA","Output":"    a_test.go:1: chatter\n"}
{"Action":"pass","Package":"p","Test":"TestA"}
{"Action":"output","Package":"p","Output":"PASS\n"}
{"Action":"output","Package":"p","Output":"ok  \tp\t0.1s\n"}
{"Action":"pass","Package":"p"}
`
	skip = `{"Action":"output","Package":"q","Test":"TestB","Output":"    b_test.go:2: no oc\n"}
{"Action":"output","Package":"q","Test":"TestB","Output":"--- SKIP: TestB (0.00s)\n"}
{"Action":"skip","Package":"q","Test":"TestB"}
`
	fail = `{"Action":"output","Package":"q","Test":"TestC","Output":"    c_test.go:3: wrong\n"}
{"Action":"fail","Package":"q","Test":"TestC"}
{"Action":"fail","Package":"q"}
`
	timeout = `{"Action":"output","Package":"q","Test":"TestD","Output":"panic: test timed out\n"}
{"Action":"fail","Package":"q"}
`
	buildFailure = `{"ImportPath":"q","Action":"build-output","Output":"q.go:1: undefined: x\n"}
{"Action":"fail","Package":"q","FailedBuild":"q"}
`
)

func TestSummarize(t *testing.T) {
	const ok, skipped = "ok  \tp\t0.1s\n", "\n1 passed, 0 failed, 1 skipped\nSKIPPED q TestB: b_test.go:2: "
	for name, c := range map[string]struct {
		in, out   string
		ci, fails bool
	}{
		"a pass":               {in: pass, out: ok + "\n1 passed, 0 failed, 0 skipped\n"},
		"a skip":               {in: pass + skip, out: ok + skipped + "no oc\n"},
		"a skip in CI":         {in: pass + skip, out: ok + skipped + "no oc\n", ci: true, fails: true},
		"no references, in CI": {in: pass + strings.Replace(skip, "no oc", noReferences, 1), out: ok + skipped + noReferences + "\n", ci: true},
		"a failure":            {in: pass + fail, out: ok + "    c_test.go:3: wrong\n\n1 passed, 1 failed, 0 skipped\nFAILED q TestC\n", fails: true},
		"a timeout":            {in: pass + timeout, out: ok + "panic: test timed out\n\n1 passed, 1 failed, 0 skipped\nFAILED q\n", fails: true},
		"a failed build":       {in: pass + buildFailure, out: ok + "q.go:1: undefined: x\n\n1 passed, 1 failed, 0 skipped\nFAILED q\n", fails: true},
		"no test":              {in: "go: no packages\n", out: "go: no packages\n\n0 passed, 0 failed, 0 skipped\n", fails: true},
	} {
		var out strings.Builder
		if err := summarize(strings.NewReader(c.in), &out, c.ci); out.String() != c.out || (err != nil) != c.fails {
			t.Errorf("%s: got %v, and:\n%s", name, err, &out)
		}
	}
}
