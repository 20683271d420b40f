// Package placeholder recognises values that stand where a real setting has yet to be filled in.
package placeholder

import (
	"regexp"
	"strings"
)

// FromInstaller says whether an address, name, UUID or credential is one that
// the Assisted and Agent-based installers write in place of a real one.
// Such a value is never sent to Prism.
func FromInstaller(value string) bool {
	switch value = strings.ToLower(value); value {
	case "prism_endpoint_name_placeholder", "username_placeholder", "password_placeholder",
		"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", "yyyyyyyy-yyyy-yyyy-yyyy-yyyyyyyyyyyy":
		return true
	}
	return strings.HasSuffix(strings.TrimSuffix(value, "."), ".placeholder.address")
}

var likely = regexp.MustCompile(`<[^<>]+>|\$\{[^{}]+\}|\$\([^()]+\)|\$[A-Za-z_]|\{\{.+\}\}|^(x{8}|y{8})-|[._]placeholder`)

// Likely says whether a value looks like a placeholder of an installer, a manual
// or a templating tool. It could be a real name, so it only words a message.
func Likely(value string) bool {
	return likely.MatchString(value)
}
