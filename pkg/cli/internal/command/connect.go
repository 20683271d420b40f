package command

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/version"
)

const defaultRequestTimeout = 30 * time.Second

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		corev1.AddToScheme, appsv1.AddToScheme, coordinationv1.AddToScheme, apiextensionsv1.AddToScheme, configv1.Install, mapiv1beta1.Install,
		clusterv1.AddToScheme, infrav1.AddToScheme, bridgev1.AddToScheme,
		admissionv1.AddToScheme, certificatesv1.AddToScheme,
	)
	return scheme, builder.AddToScheme(scheme)
}

func (a *app) restConfig() (*rest.Config, error) {
	if ns := *a.kube.Namespace; ns != "" && ns != names.MachineNamespace {
		return nil, usagef("machines live in %s, not in %s; leave out --namespace", names.MachineNamespace, ns)
	}
	config, err := a.kube.ToRESTConfig()
	// With no kubeconfig, client-go falls back on a local port that is nobody's cluster.
	if clientcmd.IsEmptyConfig(err) || err == nil && config.Host == clientcmd.ClusterDefaults.Server && *a.kube.APIServer == "" {
		return nil, errors.New("no cluster is configured; run 'oc login', or set KUBECONFIG or --kubeconfig")
	}
	if err != nil {
		return nil, err
	}
	if err := checkConnectionFiles(config); err != nil {
		return nil, err
	}
	config.UserAgent = "oc-capi/" + version.Version
	config.Wrap(a.clock.wrap)
	config.QPS, config.Burst = 50, 100
	config.WarningHandler = rest.NewWarningWriter(a.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	if config.Timeout == 0 {
		config.Timeout = defaultRequestTimeout
	}
	return config, nil
}

func (a *app) dial() (client.Client, error) {
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: scheme, FieldOwner: fleet.FieldManager})
}

// checkConnectionFiles names a file that client-go would misread: it takes an
// empty CA for none, and reports a broken token only as an invalid header.
func checkConnectionFiles(config *rest.Config) error {
	if info, err := os.Stat(config.CAFile); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return fmt.Errorf("%s: is empty, and must hold the cluster's CA", config.CAFile)
	}
	if config.BearerTokenFile != "" && len(strings.Fields(config.BearerToken)) != 1 {
		return fmt.Errorf("%s: must hold only the token, on one line", config.BearerTokenFile)
	}
	return nil
}
