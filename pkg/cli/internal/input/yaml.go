package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
)

// maxAliasedBytes bounds what aliases may add to one input. The YAML library counts only nodes, whatever their size.
const maxAliasedBytes = 16 << 20

var errAliasBomb = errors.New("YAML aliases expand to too much data")

// value is one top-level value of a file, as JSON.
type value struct {
	line int
	json []byte
}

// parse returns the values in a stream of JSON or of YAML documents. With an
// error it also returns those that it could read.
func (r *Reader) parse(text string) ([]value, error) {
	values, isJSON := splitJSON(text)
	if !isJSON {
		return r.parseYAML(text)
	}
	var errs []error
	values = slices.DeleteFunc(values, func(v value) bool {
		duplicates, err := strictjson.UnmarshalStrict(v.json, new(any), strictjson.DisallowDuplicateFields)
		if err = cmp.Or(append(duplicates, err)...); err != nil {
			errs = append(errs, fmt.Errorf("line %d: the object that starts here: %w", v.line, err))
		}
		return err != nil
	})
	return values, errors.Join(errs...)
}

// splitJSON finds JSON values one after another, as jq prints them and as YAML does not allow.
func splitJSON(text string) (values []value, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	line, counted := 1, 0
	for {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(raw)
		line, counted = line+strings.Count(text[counted:start], "\n"), start
		values = append(values, value{line: line, json: raw})
	}
}

func (r *Reader) parseYAML(text string) ([]value, error) {
	var (
		values []value
		errs   []error
	)
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return values, errors.Join(errs...)
		} else if err != nil {
			return values, errors.Join(append(errs, syntaxError(err, text))...)
		}
		if data, err := r.toJSON(doc.Content[0]); err != nil {
			errs = append(errs, err)
		} else {
			values = append(values, value{line: doc.Content[0].Line, json: data})
		}
	}
}

func (r *Reader) toJSON(root *yaml.Node) ([]byte, error) {
	if _, err := r.prepare(root, map[*yaml.Node]int{}); err != nil {
		return nil, err
	}
	var (
		content any
		out     bytes.Buffer
	)
	err := root.Decode(&content)
	if duplicates, ok := errors.AsType[*yaml.TypeError](err); ok {
		return nil, fmt.Errorf("%s; remove one, or put --- between two objects", duplicates.Errors[0])
	}
	if err == nil {
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(content)
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", root.Line, err)
	}
	return out.Bytes(), nil
}

// prepare tags as text every key, and every value that decoding would spell otherwise, such as
// 0420, 1.10 or a date. It returns the node's size with aliases expanded, and keeps those of anchors.
func (r *Reader) prepare(n *yaml.Node, anchorSizes map[*yaml.Node]int) (int, error) {
	size := 1 + len(n.Value)
	switch {
	case n.Kind == yaml.AliasNode:
		size = anchorSizes[n.Alias]
		if r.aliased += size; r.aliased > maxAliasedBytes {
			return 0, fmt.Errorf("line %d: %w", n.Line, errAliasBomb)
		}
	case n.Kind == yaml.ScalarNode && !keepsItsSpelling(n):
		n.Tag = "!!str"
	}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			if err := prepareKey(child); err != nil {
				return 0, err
			}
		}
		childSize, err := r.prepare(child, anchorSizes)
		if err != nil {
			return 0, err
		}
		size += childSize
	}
	if n.Anchor != "" {
		anchorSizes[n] = size
	}
	return size, nil
}

func prepareKey(key *yaml.Node) error {
	switch {
	case key.Kind == yaml.MappingNode || key.Kind == yaml.SequenceNode:
		return fmt.Errorf("line %d: a key must be plain text; is a {{ placeholder }} left in?", key.Line)
	case strings.ContainsAny(key.Value, "\u00a0\ufeff"):
		// YAML takes them as letters, so the line would become an unknown key at the wrong depth.
		return fmt.Errorf("line %d: a key has a no-break space or a byte-order mark in it; type the line again", key.Line)
	case key.Kind == yaml.ScalarNode && key.ShortTag() != "!!merge":
		key.Tag = "!!str"
	}
	return nil
}

func keepsItsSpelling(n *yaml.Node) bool {
	switch n.ShortTag() {
	case "!!null", "!!bool", "!!merge":
		return true
	case "!!int", "!!float":
		var number any
		return n.Decode(&number) == nil && json.Valid([]byte(n.Value)) && fmt.Sprint(number) == n.Value
	}
	return false
}

var unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)'`)

// likelyCauses are hard to see in an editor, or to guess from the parser's message.
var likelyCauses = []struct {
	sign *regexp.Regexp
	text string
}{
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab; YAML needs spaces"},
	{regexp.MustCompile(`(?m)(^ *-?|:)\x{a0}`), "has a no-break space; YAML needs a plain one"},
	{regexp.MustCompile("(?m)^```"), "is the fence of a Markdown code block; remove it"},
}

func syntaxError(err error, text string) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		// The parser quotes the name, which may be a password that starts with a star.
		line := lineAt(text, max(0, strings.Index(text, "*"+anchor[1])))
		message = fmt.Sprintf("line %d: an alias has no anchor; put quotes round a value that starts with *", line)
	} else if !strings.HasPrefix(message, "line ") {
		// The parser names every line but the first.
		message = "line 1: " + message
	}
	for _, cause := range likelyCauses {
		if at := cause.sign.FindStringIndex(text); at != nil {
			message += fmt.Sprintf(" (line %d %s)", lineAt(text, at[0]), cause.text)
		}
	}
	return errors.New("not valid YAML or JSON: " + message)
}
