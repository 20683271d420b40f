// Package config embeds the generated manifests in this folder. It is for
// capibridge's own binaries, and promises no API.
package config

import "embed"

// CRDs holds crd/*.yaml: capibridge's own CustomResourceDefinitions.
//
//go:embed crd/*.yaml
var CRDs embed.FS

// Install holds install/*.yaml: the operator's manifests, numbered in the order of their creation.
//
//go:embed install/[0-9]*.yaml
var Install embed.FS
