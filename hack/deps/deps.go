//go:build deps

// Package deps pins the libraries that the project has chosen.
package deps

import (
	_ "github.com/go-logr/logr"
	_ "github.com/google/go-cmp/cmp"
	_ "github.com/google/uuid"
	_ "github.com/nutanix-cloud-native/prism-go-client/environment/credentials"
	_ "github.com/nutanix-cloud-native/prism-go-client/v3"
	_ "github.com/onsi/gomega"
	_ "github.com/openshift/api/config/v1"
	_ "github.com/openshift/api/machine/v1"
	_ "github.com/openshift/api/machine/v1beta1"
	_ "github.com/openshift/api/operator/v1"
	_ "github.com/operator-framework/api/pkg/manifests"
	_ "github.com/operator-framework/api/pkg/validation"
	_ "github.com/prometheus/client_golang/prometheus/testutil"
	_ "github.com/spf13/cobra"
	_ "go.yaml.in/yaml/v3"
	_ "golang.org/x/net/http/httpproxy"
	_ "golang.org/x/sync/errgroup"
	_ "golang.org/x/term"
	_ "golang.org/x/text/encoding/unicode"
	_ "golang.org/x/time/rate"
	_ "k8s.io/cli-runtime/pkg/genericclioptions"
	_ "k8s.io/cli-runtime/pkg/printers"
	_ "pgregory.net/rapid"
	_ "sigs.k8s.io/controller-runtime/pkg/client/fake"
	_ "sigs.k8s.io/controller-runtime/pkg/envtest"
	_ "sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	_ "sigs.k8s.io/kustomize/api/krusty"
	_ "sigs.k8s.io/yaml"
)
