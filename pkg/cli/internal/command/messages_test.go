package command

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

const (
	hostile           = "a\x1b[2J\r\x7f\u009b\u0085b\nerror: forged"
	controlCharacters = `[\x00-\x08\x0b-\x1f\x7f-\x{9f}]|(?m)^error: forged`
)

func TestNoControlCharacterOfAFileReachesTheTerminal(t *testing.T) {
	g := NewWithT(t)
	quoted, err := json.Marshal(hostile)
	g.Expect(err).NotTo(HaveOccurred())
	for _, document := range []string{
		`{"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "metadata": {"name": X}}`,
		`{"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", X: 1}`,
		`{"kind": X}`,
	} {
		for _, command := range []string{"convert", "generate"} {
			got := offline(strings.Replace(document, "X", output.Escape(string(quoted)), 1), command, "-f", "-")
			g.Expect(got.code).To(Equal(exitFailed))
			g.Expect(got.err).NotTo(MatchRegexp(controlCharacters))
			if command == "convert" {
				g.Expect(got.err).To(ContainSubstring(`a\u001b[2J\u000d\u007f\u009b\u0085b\nerror: forged`))
			}
		}
	}
}

func TestNoControlCharacterOfTheClusterReachesTheTerminal(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	edit(c, "worker", func(h *bridgev1.Handover) {
		h.Status.Checks = []bridgev1.Check{{Name: "Image", Result: bridgev1.CheckFailed, Message: hostile, Fix: hostile}}
		h.Status.Conditions = []metav1.Condition{{Type: bridgev1.SynchronizedCondition, Status: "False", Message: hostile}}
	})
	for _, line := range []string{"status", "status -o json", "status -o yaml", "plan worker", "plan worker -o yaml", "migrate worker"} {
		got := c.run(strings.Fields(line)...)
		c.Expect(got.out+got.err).To(And(ContainSubstring("[2J"), Not(MatchRegexp(controlCharacters))), line)
	}
	for _, format := range []string{"json", "yaml"} {
		var list output.List[fleet.SetReport]
		c.Expect(yaml.Unmarshal([]byte(c.run("status", "-o", format).out), &list)).To(Succeed())
		c.Expect(list.Items[0].Message).To(Equal(hostile), "a program reads the text as it is")
	}
}

func TestMessagesAreBounded(t *testing.T) {
	g := NewWithT(t)
	got := offline(strings.Repeat(`{"kind": "Pod"}`, 500)+strings.Repeat(" 1", 300), "convert", "-f", "-")
	g.Expect(strings.Count(got.err, "\n")).To(Equal(2*maxMessages + 2))
	g.Expect(got.err).To(And(ContainSubstring("Not shown: 400 more notes."), HaveSuffix("Not shown: 200 more errors.\n")))

	got = offline(strings.Repeat(`{"kind": "Machine"}`, 500), "convert", "-f", "-")
	g.Expect(got.err).To(HavePrefix("The input has too many errors, and was not checked from stdin:1: Machine on."))

	got = offline(fmt.Sprintf(`{"kind": "Machine", "apiVersion": %q}`, strings.Repeat("é", 100_000)), "convert", "-f", "-")
	g.Expect(len(got.err)).To(BeNumerically("<", 5000))
	g.Expect(got.err).To(MatchRegexp(`é\[\d+ bytes left out\]é`))
}

func TestPoolsThatMultiplyTooFarAreRefused(t *testing.T) {
	pool := `{"name": "a", "failureDomains": [` + strings.Repeat(`"a", `, 999) + `"a"]}`
	for _, args := range [][]string{
		{"generate", "-f", "-", "-f", inputs + "infrastructure.yaml"},
		{"install", "assisted", "--pool", "-", "--image", "capibridge", "--dir", t.TempDir()},
	} {
		NewWithT(t).Expect(offline(pool, args...).err).To(ContainSubstring("error: stdin: pool a: the pools come to over 1024 MachineDeployments"))
	}
}
