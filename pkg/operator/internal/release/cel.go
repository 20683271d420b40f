package release

import "strings"

// celWidth is the longest expression that stays on one line.
const celWidth = 64

// wrapCEL breaks a long CEL expression into lines that show its structure. It
// changes only the white space outside string literals.
func wrapCEL(expression string) string {
	if len(expression) <= celWidth || strings.Contains(expression, "\n") {
		return expression
	}
	outline := outlineOf(expression)
	// From the loosest binding to the tightest.
	for _, operator := range []string{" ? ", " : ", " || ", " && ", " + "} {
		if !strings.Contains(outline, operator) {
			continue
		}
		var lines []string
		for operand := range strings.SplitSeq(outline, operator) {
			lines = append(lines, wrapCEL(expression[:len(operand)]))
			expression = expression[min(len(operand)+len(operator), len(expression)):]
		}
		return strings.Join(lines, strings.TrimRight(operator, " ")+"\n")
	}
	if open := strings.LastIndex(outline, "("); open >= 0 && strings.HasSuffix(outline, ")") {
		if inner := wrapCEL(expression[open+1 : len(expression)-1]); strings.Contains(inner, "\n") {
			return expression[:open+1] + "\n  " + strings.ReplaceAll(inner, "\n", "\n  ") + "\n)"
		}
	}
	return expression
}

// outlineOf blanks out string literals and the inside of brackets, byte for
// byte, which leaves the operators of the outermost level.
func outlineOf(expression string) string {
	outline := []byte(strings.Repeat("_", len(expression)))
	var quote byte
	depth := 0
	for i := 0; i < len(expression); i++ {
		switch c := expression[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		default:
			if c == ')' || c == ']' || c == '}' {
				depth--
			}
			if depth == 0 {
				outline[i] = c
			}
			if c == '(' || c == '[' || c == '{' {
				depth++
			}
		}
	}
	return string(outline)
}
