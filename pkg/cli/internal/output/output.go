// Package output prints results as tables, JSON or YAML.
package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// The values of an --output flag.
const (
	JSON = "json"
	YAML = "yaml"
	Wide = "wide"
)

// Format is the value of an --output flag.
type Format struct {
	Value   string
	allowed []string
}

func (f *Format) String() string { return f.Value }
func (f *Format) Type() string   { return "string" }

func (f *Format) Set(value string) error {
	if !slices.Contains(f.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(f.allowed, ", "))
	}
	f.Value = value
	return nil
}

// Structured says whether the format is one for programs.
func (f *Format) Structured() bool {
	return f.Value == JSON || f.Value == YAML
}

// Flag adds --output to a command.
func Flag(cmd *cobra.Command, fallback string, allowed ...string) *Format {
	f := &Format{Value: fallback, allowed: allowed}
	cmd.Flags().VarP(f, "output", "o", "Output format: "+strings.Join(allowed, ", "))
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return f
}

// List is the top level of a report in JSON or YAML.
type List[T any] struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Items      []T    `json:"items"`
}

// PrintList is Print for a list, whose items are never null.
func PrintList[T any](w io.Writer, f *Format, list List[T]) error {
	if list.Items == nil {
		list.Items = []T{}
	}
	return Print(w, f, list)
}

// Print writes YAML if that is the format, and otherwise JSON.
func Print(w io.Writer, f *Format, value any) error {
	if f.Value == YAML {
		return printYAML(w, value)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "    ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printYAML escapes the JSON first. The library reads that as YAML, which allows fewer raw characters.
func printYAML(w io.Writer, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if data, err = yaml.JSONToYAML([]byte(Escape(string(data)))); err != nil {
		return err
	}
	_, err = w.Write(data)
	return err
}

// PrintObjects writes YAML documents, or one v1 List in JSON.
func PrintObjects(w io.Writer, f *Format, objects []runtime.Object) error {
	if f.Value == JSON {
		return PrintList(w, f, List[runtime.Object]{APIVersion: "v1", Kind: "List", Items: objects})
	}
	for i, object := range objects {
		if i > 0 {
			if _, err := io.WriteString(w, "---\n"); err != nil {
				return err
			}
		}
		if err := printYAML(w, object); err != nil {
			return err
		}
	}
	return nil
}

// Table lines up rows as oc get does.
func Table(rows [][]string) string {
	var aligned bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Escape(OneLine(cell))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	w.Flush()
	var lines []string
	for line := range strings.Lines(aligned.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return strings.Join(lines, "\n")
}

// OneLine puts one space in place of each run of white space.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Indent puts a prefix before each line.
func Indent(text, by string) string {
	return by + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n"+by)
}

// Plural counts a noun whose plural ends in s.
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
