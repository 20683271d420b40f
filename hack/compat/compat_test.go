package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
)

// TestMain lets this binary stand in for a release's programs.
func TestMain(m *testing.M) {
	commands, daemonFlags := os.Getenv("COMPAT_TEST_COMMANDS"), os.Getenv("COMPAT_TEST_FLAGS")
	switch {
	case commands != "":
		runCobraProgram(commands)
	case daemonFlags != "":
		flags := flag.NewFlagSet("daemon", flag.ExitOnError)
		for name := range strings.FieldsSeq(daemonFlags) {
			flags.String(name, "", "A flag.")
		}
		_ = flags.Parse(os.Args[1:]) // It exits on an error.
	default:
		os.Exit(m.Run())
	}
}

// runCobraProgram takes lines such as "install/ipi dir filename:f". Flags are inherited.
func runCobraProgram(lines string) {
	root := &cobra.Command{Use: "cli", CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true}}
	byPath := map[string]*cobra.Command{".": root}
	for line := range strings.Lines(lines) {
		words := strings.Fields(line)
		cmd := &cobra.Command{Use: filepath.Base(words[0]), Short: "A command", Run: func(*cobra.Command, []string) { panic("it ran") }}
		for _, word := range words[1:] {
			name, shorthand, _ := strings.Cut(word, ":")
			cmd.PersistentFlags().StringP(name, shorthand, "", "A flag.")
		}
		byPath[words[0]] = cmd
		byPath[filepath.Dir(words[0])].AddCommand(cmd)
	}
	if root.Execute() != nil {
		os.Exit(2)
	}
}

const crd = `
metadata: {name: things.example.com}
spec:
  versions:
  - name: v1
    served: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          mode: {type: string, enum: [Fast, Safe]}
          disks: {type: array, items: {type: object, properties: {size: {type: integer}}}}
`

func release(t *testing.T) map[string]string {
	self, err := os.Executable()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	program := func(variable, value string) string {
		return fmt.Sprintf("#!/bin/sh\n%s='%s' exec '%s' \"$@\"\n", variable, value, self)
	}
	return map[string]string{
		"go.mod":            "module example.com/project\n\ngo 1.26\n",
		"api/v1/types.go":   "package v1\ntype Thing struct{ Size int }\n",
		"api/names/name.go": "package names\nconst Label = \"a\"\n",
		"pkg/convert/convert.go": "package convert\nfunc Machine(string) {}\ntype Errors struct{}\nfunc (*Errors) Covers() {}\n" +
			"func (*Errors) CoversAll() {}\ntype Decoder struct{ Strict bool }\n",
		notPromisedFile:              "# A comment.\npkg/convert Decoder\npkg/convert Errors.Covers\n",
		"config/crd/things.yaml":     crd,
		"manifests/role.yaml":        "{kind: Role, metadata: {namespace: ns, name: reader}}",
		"config/install/secret.yaml": "{kind: Secret, metadata: {namespace: ns, name: token}}",
		"bin/cli":                    program("COMPAT_TEST_COMMANDS", "convert filename:f trace\ninstall dir\ninstall/ipi\ndebug"),
		"bin/daemon":                 program("COMPAT_TEST_FLAGS", "olm internal"),
		"README.md":                  "Run `make demo`, then `cli convert -f x` or `cli install ipi --dir=y`.",
		"docs/flags.md":              "| `--filename` | `--olm` |",
		"Makefile":                   "scratch:\n",
		"hack/make/test.mk":          "demo: build ## Show it.\n",
	}
}

func writeTree(t *testing.T, files map[string]string) string {
	g, dir := NewWithT(t), t.TempDir()
	for name, text := range files {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)).To(Succeed())
		if text != "" {
			g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700)).To(Succeed())
		}
	}
	return dir
}

func TestEachCheckFailsOnlyForABrokenPromise(t *testing.T) {
	const convert, things = "pkg/convert/convert.go", "config/crd/things.yaml"
	files := release(t)
	oldDir := writeTree(t, files)
	for _, test := range []struct {
		check          check
		file, from, to string
		// broken is part of the one line that is expected, if any is.
		broken string
	}{
		{checkGoAPI, "api/v1/types.go", "Size int", "Size, Count int", ""},
		{checkGoAPI, "api/v1/types.go", "Size int", "Size string", "api/v1 Thing.Size: changed"},
		{checkGoAPI, "api/names/name.go", `"a"`, `"b"`, "api/names Label: value changed"},
		{checkGoAPI, "api/names/name.go", files["api/names/name.go"], "", "api/names: package removed"},
		{checkGoAPI, convert, "Machine(string)", "Machine(int)", "pkg/convert Machine: changed"},
		{checkGoAPI, convert, "Strict", "strict", ""},
		{checkGoAPI, convert, "Covers()", "covers()", ""},
		{checkGoAPI, convert, "CoversAll()", "coversAll()", "CoversAll: removed"},

		{checkCRDs, things, "Fast, Safe", "Fast, Safe, Slow", ""},
		{checkCRDs, things, "Fast, Safe", "Fast", `things.example.com/v1.mode: no longer takes "Safe"`},
		{checkCRDs, things, "size:", "bytes:", "things.example.com/v1.disks[].size: removed"},
		{checkCRDs, things, "integer", "string", "size: changed from integer to string"},

		{checkManifests, "manifests/role.yaml", "}}", "}, rules: []}", ""},
		{checkManifests, "manifests/role.yaml", "reader", "viewer", "manifests: Role ns/reader is no longer listed"},
		{checkManifests, "config/install/secret.yaml", "Secret", "ConfigMap", "config/install: Secret ns/token is no longer listed"},

		{checkCommands, "bin/cli", " trace", "", ""},
		{checkCommands, "bin/cli", "\ndebug", "", ""},
		{checkCommands, "bin/cli", "install dir\ninstall/ipi", "install\ninstall/ipi dir", ""},
		{checkCommands, "bin/cli", "filename:f", "file:f", "cli convert --filename: removed"},
		{checkCommands, "bin/cli", "filename:f", "filename", "cli convert -f: removed"},
		{checkCommands, "bin/cli", "install dir", "install", "cli install ipi --dir: removed"},
		{checkCommands, "bin/cli", "install/ipi", "install/upi", "cli install ipi: removed"},
		{checkCommands, "bin/daemon", " internal", "", ""},
		{checkCommands, "bin/daemon", "olm ", "", "daemon --olm: removed"},

		{checkMakeTargets, "Makefile", "scratch", "other", ""},
		{checkMakeTargets, "hack/make/test.mk", "demo", "demo-all", "make demo: removed"},
	} {
		t.Run(fmt.Sprintf("%s %.20q to %.20q", test.file, test.from, test.to), func(t *testing.T) {
			g, edited := NewWithT(t), maps.Clone(files)
			g.Expect(files[test.file]).To(ContainSubstring(test.from))
			edited[test.file] = strings.Replace(files[test.file], test.from, test.to, 1)

			broken, compared, err := test.check(t.Context(), oldDir, writeTree(t, edited))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(compared).To(BeNumerically(">", 0))
			if test.broken == "" {
				g.Expect(broken).To(BeEmpty())
			} else {
				g.Expect(broken).To(ConsistOf(ContainSubstring(test.broken)))
			}
		})
	}
}
