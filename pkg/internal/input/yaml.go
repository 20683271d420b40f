package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxAliasedNodes and maxAliasedBytes bound what aliases may add to one input.
	maxAliasedNodes = 1 << 20
	maxAliasedBytes = 16 << 20
	maxDepth        = 200
)

var errAliasBomb = errors.New("YAML aliases expand to too much data")

// value is one top-level value of a file, as JSON.
type value struct {
	line int
	json []byte
}

// expansion counts what aliases have added.
type expansion struct{ nodes, bytes int }

// parse returns the values in a stream of JSON or of YAML documents. With an
// error it also returns those that it could read.
func parse(text []byte, budget *expansion) ([]value, error) {
	if trimmed := bytes.TrimSpace(text); len(trimmed) > 0 && (trimmed[0] == '{' || trimmed[0] == '[') {
		// YAML's flow style starts the same way, so a failure here is not final.
		if values, ok := parseJSON(text); ok {
			return values, nil
		}
	}
	var (
		values []value
		errs   []error
	)
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return values, errors.Join(errs...)
		} else if err != nil {
			return values, errors.Join(append(errs, syntaxError(err, text))...)
		}
		w := jsonWriter{budget: budget}
		if err := w.node(doc.Content[0], 0, false); errors.Is(err, errAliasBomb) {
			return nil, err
		} else if err != nil {
			errs = append(errs, err)
			continue
		}
		values = append(values, value{line: doc.Content[0].Line, json: w.Bytes()})
	}
}

var tabIndent = regexp.MustCompile(`(?m)^ *\t`)

func syntaxError(err error, text []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(message, "anchor") {
		// The parser quotes the name, which may be a password that starts with a star.
		message = "an alias has no anchor; put quotes round a value that starts with *"
	}
	if at := tabIndent.FindIndex(text); at != nil {
		message += fmt.Sprintf(" (line %d is indented with a tab; YAML needs spaces)", 1+bytes.Count(text[:at[0]], []byte("\n")))
	}
	return errors.New("not valid YAML or JSON: " + message)
}

func parseJSON(text []byte) ([]value, bool) {
	var values []value
	decoder := json.NewDecoder(bytes.NewReader(text))
	line, counted := 1, 0
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(raw)
		line += bytes.Count(text[counted:start], []byte("\n"))
		counted = start
		values = append(values, value{line: line, json: raw})
	}
}

// jsonWriter writes a YAML tree as JSON. It works on the tree, in which aliases
// are still references, so that it can stop before they fill the memory.
type jsonWriter struct {
	bytes.Buffer
	budget *expansion
}

func (w *jsonWriter) spend(n *yaml.Node, depth int, aliased bool) error {
	if aliased {
		w.budget.nodes++
		w.budget.bytes += len(n.Value)
	}
	switch {
	case w.budget.nodes > maxAliasedNodes || w.budget.bytes > maxAliasedBytes || aliased && depth > maxDepth:
		return errAliasBomb
	case depth > maxDepth:
		return fmt.Errorf("line %d: nested too deeply", n.Line)
	}
	return nil
}

func (w *jsonWriter) node(n *yaml.Node, depth int, aliased bool) error {
	if err := w.spend(n, depth, aliased); err != nil {
		return err
	}
	switch n.Kind {
	case yaml.AliasNode:
		return w.node(n.Alias, depth+1, true)
	case yaml.MappingNode:
		return w.mapping(n, depth, aliased)
	case yaml.SequenceNode:
		w.WriteByte('[')
		for i, item := range n.Content {
			if i > 0 {
				w.WriteByte(',')
			}
			if err := w.node(item, depth+1, aliased); err != nil {
				return err
			}
		}
		w.WriteByte(']')
	default:
		w.scalar(n)
	}
	return nil
}

// member is one entry of a mapping.
type member struct {
	key, value *yaml.Node
	aliased    bool
}

func (w *jsonWriter) mapping(n *yaml.Node, depth int, aliased bool) error {
	members, err := w.members(n, depth, aliased)
	if err != nil {
		return err
	}
	w.WriteByte('{')
	seen := map[string]bool{}
	for _, m := range members {
		if seen[m.key.Value] {
			continue
		}
		if len(seen) > 0 {
			w.WriteByte(',')
		}
		seen[m.key.Value] = true
		w.text(m.key.Value)
		w.WriteByte(':')
		if err := w.node(m.value, depth+1, m.aliased); err != nil {
			return err
		}
	}
	w.WriteByte('}')
	return nil
}

// members lists a mapping's own entries and then those of its merge keys, so the first of a name wins.
func (w *jsonWriter) members(n *yaml.Node, depth int, aliased bool) ([]member, error) {
	if err := w.spend(n, depth, aliased); err != nil {
		return nil, err
	}
	var own, merged []member
	switch n.Kind {
	case yaml.AliasNode:
		return w.members(n.Alias, depth+1, true)
	case yaml.SequenceNode:
		for _, item := range n.Content {
			more, err := w.members(item, depth+1, aliased)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		}
		return merged, nil
	case yaml.ScalarNode:
		return nil, fmt.Errorf("line %d: << must be given a mapping", n.Line)
	}
	earlier := map[string]member{}
	for i := 0; i < len(n.Content); i += 2 {
		key, val := n.Content[i], n.Content[i+1]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if err := w.spend(key, depth, aliased || key != n.Content[i]); err != nil {
			return nil, err
		}
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key must be plain text; is a {{ placeholder }} left in?", key.Line)
		}
		if key.ShortTag() == "!!merge" {
			more, err := w.members(val, depth+1, aliased)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
			continue
		}
		if first, ok := earlier[key.Value]; ok && (val.Kind != yaml.ScalarNode || first.value.Kind != yaml.ScalarNode || first.value.Value != val.Value) {
			return nil, fmt.Errorf("line %d: key %q is already set on line %d; remove one, or put --- between two objects", key.Line, key.Value, first.key.Line)
		}
		earlier[key.Value] = member{key, val, aliased}
		own = append(own, earlier[key.Value])
	}
	return append(own, merged...), nil
}

// octal matches numbers such as 0420, which YAML 1.1 reads as 272. They stay
// text: a string field gets what was typed, and a number field refuses to guess.
var octal = regexp.MustCompile(`^[-+]?0+([1-9][0-9]+|[89])$`)

func (w *jsonWriter) scalar(n *yaml.Node) {
	tag := n.ShortTag()
	var whole int64
	switch {
	case tag == "!!null":
		w.WriteString("null")
	case tag == "!!bool" && (strings.EqualFold(n.Value, "true") || strings.EqualFold(n.Value, "false")):
		w.WriteString(strings.ToLower(n.Value))
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)):
		w.WriteString(n.Value)
	case tag == "!!int" && !octal.MatchString(n.Value) && n.Decode(&whole) == nil:
		w.WriteString(strconv.FormatInt(whole, 10))
	default:
		w.text(n.Value)
	}
}

func (w *jsonWriter) text(s string) {
	encoder := json.NewEncoder(&w.Buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // A string cannot fail to marshal, nor a Buffer to grow.
	w.Truncate(w.Len() - 1)
}
