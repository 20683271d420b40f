package invariants

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

var components = []string{sandbox.Operator, sandbox.Core, sandbox.Provider}

type leakScan struct {
	// needles maps each form of each secret to what it is.
	needles map[string]string
	// offsets says how much of each component's log has been searched.
	offsets map[string]int64
}

func newLeakScan() leakScan {
	l := leakScan{needles: map[string]string{}, offsets: map[string]int64{}}
	l.add("Prism's password", prismsim.Password)
	l.add("user data", sandbox.UserDataCanary)
	return l
}

// add searches for a secret as it is, and as it looks inside base64 at each of the three alignments.
func (l leakScan) add(what, secret string) {
	l.needles[secret] = what
	for skip := range min(3, len(secret)) {
		if whole := (len(secret) - skip) / 3 * 3; whole > 0 {
			l.needles[base64.StdEncoding.EncodeToString([]byte(secret[skip:skip+whole]))] = what + ", in base64,"
		}
	}
}

// AddSecret adds a credential of a test's own to those that must appear nowhere.
func (w *Watcher) AddSecret(secret string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.leaks.add("a credential", secret)
}

// Scan searches a command's output, or any other text, for credentials and user data.
func (w *Watcher) Scan(where, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scan(where, []byte(text))
}

func (w *Watcher) scan(where string, text []byte) {
	for needle, what := range w.leaks.needles {
		if bytes.Contains(text, []byte(needle)) {
			w.breach(NoLeaks, "%s is in %s", what, where)
		}
	}
}

func (w *Watcher) scanObject(object client.Object) {
	if text, err := json.Marshal(object); err == nil {
		w.scan(fmt.Sprintf("%T %s", object, object.GetName()), text)
	}
}

func (w *Watcher) scanProcesses() {
	for _, component := range components {
		for _, instance := range w.sandbox.Instances(component) {
			w.scan("the command line of "+component, []byte(strings.Join(instance.Args, " ")))
		}
		w.scanLog(component)
	}
}

func (w *Watcher) scanLog(component string) {
	file, err := os.Open(w.sandbox.LogFile(component))
	if err != nil {
		return // It has not run yet.
	}
	defer file.Close()
	text, _ := io.ReadAll(io.NewSectionReader(file, w.leaks.offsets[component], 1<<40))
	// Only whole lines, so that a secret is never cut in two.
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	w.leaks.offsets[component] += int64(len(text))
	w.scan(file.Name(), text)
}

// scanMetrics looks at the components that are serving some.
func (w *Watcher) scanMetrics() {
	for _, component := range []string{sandbox.Operator, sandbox.Provider} {
		if text, err := w.sandbox.Metrics(w.ctx, component); err == nil {
			w.Scan("the metrics of "+component, text)
		}
	}
}
