package prismsim

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// odataToken is a literal (with an enum's type before it, perhaps), a word, or
// any other single character.
var odataToken = regexp.MustCompile(`[\w.]*'(?:[^']|'')*'|[\w./]+|\S`)

var odataFunctions = map[string]func(s, arg string) bool{
	"startswith": strings.HasPrefix,
	"endswith":   strings.HasSuffix,
	"contains":   strings.Contains,
}

// odata applies a $filter of eq, ne, in, and, or, not, parentheses, the
// string functions, and any() over a collection of one.
func odata[T any](filter string, all []*T, by attributes[T]) ([]*T, *problem) {
	if filter == "" {
		return all, nil
	}
	p := odataParser[T]{tokens: odataToken.FindAllString(filter, -1), by: by}
	match := p.or()
	if p.failed || len(p.tokens) > 0 {
		return nil, invalid("$filter: cannot evaluate %q", filter)
	}
	return (&table[T]{rows: all}).where(match), nil
}

type odataParser[T any] struct {
	tokens []string
	by     attributes[T]
	failed bool
	// Inside any(), variable stands for a member of collection.
	variable, collection string
}

func (p *odataParser[T]) next() string {
	if len(p.tokens) == 0 {
		p.failed = true
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

func (p *odataParser[T]) take(token string) bool {
	if len(p.tokens) == 0 || p.tokens[0] != token {
		return false
	}
	p.next()
	return true
}

func (p *odataParser[T]) expect(token string) {
	if !p.take(token) {
		p.failed = true
	}
}

func (p *odataParser[T]) or() func(*T) bool {
	terms := []func(*T) bool{p.and()}
	for p.take("or") {
		terms = append(terms, p.and())
	}
	return anyOf(terms)
}

func (p *odataParser[T]) and() func(*T) bool {
	terms := []func(*T) bool{p.term()}
	for p.take("and") {
		terms = append(terms, p.term())
	}
	return allOf(terms)
}

func (p *odataParser[T]) term() func(*T) bool {
	word := p.next()
	switch function := odataFunctions[word]; {
	case word == "not":
		inner := p.term()
		return func(v *T) bool { return !inner(v) }
	case word == "(":
		inner := p.or()
		p.expect(")")
		return inner
	case strings.HasSuffix(word, "/any"):
		p.expect("(")
		p.variable, p.collection = p.next(), strings.TrimSuffix(word, "/any")
		p.expect(":")
		inner := p.or()
		p.expect(")")
		p.variable = ""
		return inner
	case function != nil:
		p.expect("(")
		get := p.attribute(p.next())
		p.expect(",")
		arg := p.literal()
		p.expect(")")
		return func(v *T) bool { return function(get(v), arg) }
	}
	get := p.attribute(word)
	var values []string
	operator := p.next()
	switch operator {
	case "eq", "ne":
		values = append(values, p.literal())
	case "in":
		p.expect("(")
		for more := true; more; more = p.take(",") {
			values = append(values, p.literal())
		}
		p.expect(")")
	default:
		p.failed = true
	}
	return func(v *T) bool { return slices.Contains(values, get(v)) != (operator == "ne") }
}

func (p *odataParser[T]) attribute(name string) func(*T) string {
	if field, isMember := strings.CutPrefix(name, p.variable+"/"); isMember {
		name = p.collection + "/" + field
	}
	if p.by[name] == nil {
		p.failed = true
	}
	return p.by[name]
}

func (p *odataParser[T]) literal() string {
	token := p.next()
	if _, err := strconv.Atoi(token); err == nil {
		return token
	}
	_, quoted, _ := strings.Cut(token, "'")
	text, closed := strings.CutSuffix(quoted, "'")
	if !closed {
		p.failed = true
	}
	return strings.ReplaceAll(text, "''", "'")
}
