// Package version says which build this is.
package version

// Version is set by the linker.
var Version = "unknown"
