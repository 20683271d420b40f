// Package uuids knows the shape of Prism's UUIDs.
package uuids

import "regexp"

var pattern = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

// Valid says whether a value has the shape of a UUID, in either case. Prism's do
// not always have RFC 4122's version bits, so those are not checked.
func Valid(value string) bool {
	return pattern.MatchString(value)
}
