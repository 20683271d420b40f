// Package redact takes credentials and user data out of text and objects. It errs on the side of taking too much.
package redact

import (
	"regexp"
	"strings"

	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

// Mark stands for whatever was taken out.
const Mark = "REDACTED"

// sensitiveWord is in the name of a field, a flag or a variable that holds a credential or user data.
const sensitiveWord = `passw(?:or)?d|passphrase|token|api[-_]?key|authorization|cookie|private[-_]?key|key[-_]data|` +
	`(?:client|pull)[-_]?secret|secret[-_]?(?:access[-_]?)?key|user[-_]?data|ignition|cloud[-_]?init|dockerconfigjson`

var (
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]+-----.*?(-----END [A-Z ]+-----|$)`)
	// Quoting can be nested to any depth, so a value is taken to end with its line.
	assignment = regexp.MustCompile(`(?i)((?:` + sensitiveWord + `)[\\"']*\s?[:=]|--[a-z-]*(?:password|token|api-key)\s).*`)
	link       = regexp.MustCompile(`(?i)\b[a-z][a-z0-9+.-]*://[^\s"<>]+`)
	// apiPath is one of Kubernetes's or of Prism Central's.
	apiPath = regexp.MustCompile(`^(?:apis/|api/v1\b|api/(?:nutanix|vmm|prism|clustermgmt|networking|volumes|iam)/v\d)`)
	// A proxy may be written with no scheme. An image's tag and digest look much the same.
	bareLogin = regexp.MustCompile(`[^\s"=:/]+:[^\s"]+@[^\s"]+`)
	tokens    = regexp.MustCompile(`\b(?:Bearer|Basic) [\w.~+/=-]{8,}|\bsha256~[\w-]+|\beyJ[\w.+/=-]{16,}|\bdata:[\w/;=+-]*,[^\s"]+`)
	base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{40,}={0,2}`)
)

// Text returns text with nothing left that looks like a credential or like user data.
func Text(text string) string {
	text = pemBlock.ReplaceAllString(text, Mark)
	text = link.ReplaceAllStringFunc(text, redactURL)
	text = assignment.ReplaceAllString(text, "$1 "+Mark)
	text = bareLogin.ReplaceAllStringFunc(text, func(word string) string {
		host := word[strings.LastIndex(word, "@"):]
		if strings.HasPrefix(host, "@sha256:") || strings.Contains(word, "://"+Mark+"@") {
			return word
		}
		return Mark + host
	})
	text = tokens.ReplaceAllString(text, Mark)
	return base64Run.ReplaceAllStringFunc(text, func(run string) string {
		// A path or a checksum lacks one of these.
		if strings.ToLower(run) != run && strings.ToUpper(run) != run && strings.ContainsAny(run, "0123456789") {
			return Mark
		}
		return run
	})
}

// redactURL keeps the scheme and the host. A download's path can hold a token, so it keeps only the paths of APIs and of the manual.
// It does not use net/url, which rejects just the passwords that people forget to escape.
func redactURL(match string) string {
	url := strings.TrimRight(match, `\.,:;)'`)
	scheme, rest, _ := strings.Cut(url, "://")
	out := scheme + "://"
	if at := strings.LastIndex(rest, "@"); at >= 0 {
		if strings.ContainsAny(rest[:at], "/?#") {
			return out + Mark + match[len(url):]
		}
		out, rest = out+Mark+"@", rest[at+1:]
	}
	rest, hasQuery := cutAny(rest, "?#")
	host, path, _ := strings.Cut(rest, "/")
	if path == "" || apiPath.MatchString(path) || strings.HasPrefix(url, packaging.Repository+"/") {
		out += rest
	} else {
		out += host + "/" + Mark
	}
	if hasQuery {
		out += "?" + Mark
	}
	return out + match[len(url):]
}

func cutAny(text, characters string) (before string, found bool) {
	if i := strings.IndexAny(text, characters); i >= 0 {
		return text[:i], true
	}
	return text, false
}
