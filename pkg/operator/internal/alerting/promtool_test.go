package alerting

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/config"
)

// casesFolder has NAME.yaml, a list of alertCase, for each alert.
const casesFolder = "testdata/alerts"

// alertCase is one history of the metrics, in which an alert is quiet, then fires, then clears.
type alertCase struct {
	Name string `json:"name"`
	// Series have one sample a minute, from minute 0, in promtool's notation.
	Series []inputSeries `json:"series"`

	QuietAt  metav1.Duration `json:"quietAt"`
	FiresAt  metav1.Duration `json:"firesAt"`
	ClearsAt metav1.Duration `json:"clearsAt"`

	// Labels are those of the one alert that fires, other than the rule's own.
	Labels map[string]string `json:"labels"`
	// Description is that annotation, with its template filled in.
	Description string `json:"description"`
}

type inputSeries struct {
	Series string `json:"series"`
	Values string `json:"values"`
}

// shippedAlerts returns the alerts of the generated manifests, and the one that the operator installs.
func shippedAlerts(g Gomega) []Alert {
	alerts := []Alert{operatorDown()}
	files, err := fs.Glob(config.Install, "install/*.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	for _, file := range files {
		data, err := config.Install.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		var object struct {
			Kind string   `json:"kind"`
			Spec RuleSpec `json:"spec"`
		}
		g.Expect(yaml.Unmarshal(data, &object)).To(Succeed(), file)
		if object.Kind == ruleKind.Kind {
			for _, group := range object.Spec.Groups {
				alerts = append(alerts, group.Rules...)
			}
		}
	}
	return alerts
}

func casesOf(g Gomega, alert Alert) []alertCase {
	file := filepath.Join(casesFolder, alert.Name+".yaml")
	data, err := os.ReadFile(file)
	g.Expect(err).NotTo(HaveOccurred(), "every alert needs a case in which it fires and clears")
	var cases []alertCase
	g.Expect(yaml.UnmarshalStrict(data, &cases)).To(Succeed(), file)
	g.Expect(cases).NotTo(BeEmpty(), file)
	return cases
}

func TestEveryAlertHasACaseAndEveryCaseAnAlert(t *testing.T) {
	g := NewWithT(t)
	var files []string
	for _, alert := range shippedAlerts(g) {
		files = append(files, filepath.Join(casesFolder, alert.Name+".yaml"))
		for _, c := range casesOf(g, alert) {
			times := []int64{0, int64(c.QuietAt.Duration), int64(c.FiresAt.Duration), int64(c.ClearsAt.Duration)}
			g.Expect(slices.IsSorted(times) && len(slices.Compact(times)) == 4).To(BeTrue(),
				"%s, %q: quietAt, firesAt and clearsAt must all be set, and rise in that order", alert.Name, c.Name)
			g.Expect(labels.Merge(alert.Labels, c.Labels)).To(HaveKey("namespace"), "%s: OpenShift routes alerts by namespace", alert.Name)
		}
	}
	g.Expect(filepath.Glob(filepath.Join(casesFolder, "*"))).To(ConsistOf(files))
}

func TestEachAlertIsValidAndFiresAndClears(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("put promtool, which comes with Prometheus, on the PATH")
	}
	for _, alert := range shippedAlerts(NewWithT(t)) {
		t.Run(alert.Name, func(t *testing.T) {
			g, dir := NewWithT(t), t.TempDir()
			write := func(name string, content any) {
				data, err := yaml.Marshal(content)
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(os.WriteFile(filepath.Join(dir, name), data, 0o644)).To(Succeed())
			}
			suite := promtoolSuite{RuleFiles: []string{"rules.yaml"}}
			for _, c := range casesOf(g, alert) {
				suite.Tests = append(suite.Tests, c.forPromtool(alert))
			}
			write("rules.yaml", RuleSpec{Groups: []Group{{Name: alert.Name, Rules: []Alert{alert}}}})
			write("tests.yaml", suite)

			for _, args := range []string{"check rules rules.yaml", "test rules tests.yaml"} {
				promtool := exec.CommandContext(t.Context(), "promtool", strings.Fields(args)...)
				promtool.Dir = dir
				output, err := promtool.CombinedOutput()
				g.Expect(err).NotTo(HaveOccurred(), "%s", output)
			}
		})
	}
}

// promtoolSuite is the file that "promtool test rules" reads.
type promtoolSuite struct {
	RuleFiles []string       `json:"rule_files"`
	Tests     []promtoolTest `json:"tests"`
}

type promtoolTest struct {
	Name     string          `json:"name"`
	Interval string          `json:"interval"`
	Series   []inputSeries   `json:"input_series"`
	Checks   []promtoolCheck `json:"alert_rule_test"`
}

type promtoolCheck struct {
	At     string          `json:"eval_time"`
	Alert  string          `json:"alertname"`
	Firing []promtoolAlert `json:"exp_alerts"`
}

type promtoolAlert struct {
	Labels      map[string]string `json:"exp_labels"`
	Annotations map[string]string `json:"exp_annotations"`
}

func (c alertCase) forPromtool(alert Alert) promtoolTest {
	firing := promtoolAlert{Labels: labels.Merge(alert.Labels, c.Labels), Annotations: maps.Clone(alert.Annotations)}
	firing.Annotations["description"] = c.Description
	return promtoolTest{Name: c.Name, Interval: "1m", Series: c.Series, Checks: []promtoolCheck{
		{At: c.QuietAt.Duration.String(), Alert: alert.Name},
		{At: c.FiresAt.Duration.String(), Alert: alert.Name, Firing: []promtoolAlert{firing}},
		{At: c.ClearsAt.Duration.String(), Alert: alert.Name},
	}}
}
