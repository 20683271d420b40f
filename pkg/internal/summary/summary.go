// Package summary keeps a message short however many objects it is about.
package summary

import (
	"fmt"
	"strings"
)

const most = 5

// Join joins the first five items, and counts the rest.
func Join(items []string, separator string) string {
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
}
