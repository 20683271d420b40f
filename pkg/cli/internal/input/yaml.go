package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
)

// maxAliasedBytes bounds what aliases may add to one input. The YAML library counts only nodes, whatever their size.
const maxAliasedBytes = 16 << 20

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
	var (
		valid []value
		errs  []error
	)
	for _, v := range values {
		var compact bytes.Buffer
		err := cmp.Or(r.used.countObject(), json.Compact(&compact, v.json))
		if err = cmp.Or(err, r.used.countContent(compact.Len())); err != nil {
			return nil, fmt.Errorf("line %d: %w", v.line, err)
		}
		duplicates, err := strictjson.UnmarshalStrict(compact.Bytes(), new(any), strictjson.DisallowDuplicateFields)
		if err = cmp.Or(append(duplicates, err)...); err != nil {
			errs = append(errs, fmt.Errorf("line %d: the object that starts here: %w", v.line, err))
			continue
		}
		valid = append(valid, value{line: v.line, json: compact.Bytes()})
	}
	return valid, errors.Join(errs...)
}

// splitJSON finds JSON values one after another, as jq prints them and as YAML does not allow.
// It stops at one more than a Reader accepts.
func splitJSON(text string) (values []value, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	line, counted := 1, 0
	for len(values) <= maxObjects {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		start := int(decoder.InputOffset()) - len(raw)
		line, counted = line+strings.Count(text[counted:start], "\n"), start
		values = append(values, value{line: line, json: raw})
	}
	return values, true
}

func (r *Reader) parseYAML(text string) ([]value, error) {
	var (
		values []value
		errs   []error
	)
	decoder := yaml.NewDecoder(strings.NewReader(text))
	// The parser lets an alias name an anchor of an earlier document.
	anchorSizes := map[*yaml.Node]size{}
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return values, errors.Join(errs...)
		} else if err != nil {
			return values, errors.Join(append(errs, syntaxError(err, text))...)
		}
		root := doc.Content[0]
		if err := r.used.countObject(); err != nil {
			return nil, fmt.Errorf("line %d: %w", root.Line, err)
		}
		switch data, err := r.toJSON(root, anchorSizes); {
		case overLimit(err):
			return nil, err
		case err != nil:
			errs = append(errs, err)
		default:
			values = append(values, value{line: root.Line, json: data})
		}
	}
}

func (r *Reader) toJSON(root *yaml.Node, anchorSizes map[*yaml.Node]size) ([]byte, error) {
	expanded, err := r.prepare(root, 0, anchorSizes)
	if err != nil {
		return nil, err
	}
	var (
		content any
		out     bytes.Buffer
	)
	// The text is counted before it is copied, and what JSON adds to it afterwards.
	if err = r.used.countContent(expanded.bytes); err == nil {
		err = root.Decode(&content)
	}
	if err == nil {
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(content)
	}
	if err = cmp.Or(err, r.used.countContent(max(0, out.Len()-expanded.bytes))); err != nil {
		return nil, fmt.Errorf("line %d: %w", root.Line, err)
	}
	return out.Bytes(), nil
}

// size is that of a node with its aliases expanded.
type size struct{ nodes, bytes int }

// prepare checks a node against the limits. It tags as text every key, and every value that decoding
// would spell otherwise, such as 0420, 1.10 or a date. It returns the node's size, and keeps those of anchors.
func (r *Reader) prepare(n *yaml.Node, depth int, anchorSizes map[*yaml.Node]size) (size, error) {
	total := size{nodes: 1, bytes: len(n.Value)}
	switch {
	case depth > maxDepth:
		return total, fmt.Errorf("line %d: is nested over %d levels deep", n.Line, maxDepth)
	case n.Kind == yaml.AliasNode:
		var checked bool
		if total, checked = anchorSizes[n.Alias]; !checked {
			return total, fmt.Errorf("line %d: an alias names a value that contains itself, or that has an error", n.Line)
		}
		r.used.values, r.used.aliasedBytes = r.used.values+total.nodes, r.used.aliasedBytes+total.bytes
		if r.used.values > maxValues || r.used.aliasedBytes > maxAliasedBytes {
			return total, fmt.Errorf("line %d: %w", n.Line, errAliasBomb)
		}
	case n.Kind == yaml.MappingNode:
		if err := prepareKeys(n); err != nil {
			return total, err
		}
	case n.Kind == yaml.ScalarNode && !keepsItsSpelling(n):
		n.Tag = "!!str"
	}
	for _, child := range n.Content {
		childSize, err := r.prepare(child, depth+1, anchorSizes)
		if err != nil {
			return total, err
		}
		total = size{total.nodes + childSize.nodes, total.bytes + childSize.bytes}
	}
	if n.Anchor != "" {
		anchorSizes[n] = total
	}
	return total, nil
}

// prepareKeys stops at the first key that is given twice. The library would report every pair of them.
func prepareKeys(mapping *yaml.Node) error {
	if len(mapping.Content) > 2*maxKeys {
		return fmt.Errorf("line %d: a mapping has over %d keys", mapping.Line, maxKeys)
	}
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		switch first, twice := lines[key.Value]; {
		case key.Kind == yaml.MappingNode || key.Kind == yaml.SequenceNode:
			return fmt.Errorf("line %d: a key must be plain text; is a {{ placeholder }} left in?", key.Line)
		case len(key.Value) > maxKeyBytes:
			return fmt.Errorf("line %d: a key is over %d bytes long", key.Line, maxKeyBytes)
		case twice:
			return fmt.Errorf("line %d: mapping key %q already defined at line %d; remove one, or put --- between two objects", key.Line, key.Value, first)
		case strings.ContainsAny(key.Value, "\u00a0\ufeff"):
			// YAML takes them as letters, so the line would become an unknown key at the wrong depth.
			return fmt.Errorf("line %d: a key has a no-break space or a byte-order mark in it; type the line again", key.Line)
		case key.Kind == yaml.ScalarNode && key.ShortTag() != "!!merge":
			key.Tag = "!!str"
		}
		lines[key.Value] = key.Line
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
	// These patterns are slow over many megabytes, and are only hints.
	text = text[:min(len(text), 1<<20)]
	for _, cause := range likelyCauses {
		if at := cause.sign.FindStringIndex(text); at != nil {
			message += fmt.Sprintf(" (line %d %s)", lineAt(text, at[0]), cause.text)
		}
	}
	return errors.New("not valid YAML or JSON: " + message)
}
