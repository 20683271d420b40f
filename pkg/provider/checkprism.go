package provider

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/version"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
	"github.com/capibridge/capibridge/pkg/provider/internal/prismcheck"
)

// ErrNeedsAttention is the result of a check that finished, and found an assumption broken or a permission missing.
var ErrNeedsAttention = errors.New("an assumption is broken, or a permission is missing")

// CheckOptions are the settings of check-prism, which come from flags.
type CheckOptions struct {
	endpoint, credentialsFile, caFile string
	insecure                          bool

	kubeconfig, namespace, cluster string
	// provider has the flags that say where the provider's credentials may go.
	provider Options

	api              string
	createVM         bool
	element, project string

	flags *pflag.FlagSet
}

// AddFlags binds the options to flags.
func (o *CheckOptions) AddFlags(flags *pflag.FlagSet) {
	o.flags = flags
	flags.BoolVar(&o.createVM, "create-vm", false, "Also make, repeat and delete one small VM. Without this, nothing is changed.")
	flags.StringVar(&o.element, "element", "", "The name or UUID of the Prism Element for that VM. The default is the only one.")
	flags.StringVar(&o.project, "project", "", "The name or UUID of a project for that VM.")
	flags.StringVar(&o.api, "api", "", "Auto, v3 or v4. Auto reads through both, and makes the VM as the provider would. The default is the NutanixCluster's, or Auto.")

	flags.StringVar(&o.endpoint, "endpoint", "", "Prism Central's address and port. Without this, a NutanixCluster says how to reach it.")
	flags.StringVar(&o.credentialsFile, "credentials-file", "", "With --endpoint: a file like the key credentials of the provider's Secret.")
	flags.StringVar(&o.caFile, "ca-file", "", "With --endpoint: certificate authorities to trust beside the system's, as PEM.")
	flags.BoolVar(&o.insecure, "insecure", false, "With --endpoint: do not verify Prism Central's certificate.")

	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "The default is $KUBECONFIG, ~/.kube/config, or the pod's account.")
	flags.StringVarP(&o.namespace, "namespace", "n", names.MachineNamespace, "The NutanixCluster's namespace.")
	flags.StringVar(&o.cluster, "cluster", "", "The NutanixCluster's name. The default is the only one in the namespace.")
	flags.StringVar(&o.provider.defaultPrismSecret, "default-prism-secret", "", "The provider's flag of this name, if the NutanixCluster has no spec.prismCentral.")
}

// validate refuses a flag that would be ignored.
func (o CheckOptions) validate() error {
	// An unset variable in a script must not aim the check at whichever cluster, Element or project is the default.
	var empty error
	o.flags.Visit(func(flag *pflag.Flag) {
		if flag.Value.String() == "" {
			empty = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	if empty != nil {
		return empty
	}
	for _, rule := range []struct {
		flags   string
		allowed bool
		problem string
	}{
		{"element project", o.createVM, "needs --create-vm"},
		{"credentials-file ca-file insecure", o.endpoint != "", "needs --endpoint"},
		{"kubeconfig namespace cluster default-prism-secret", o.endpoint == "", "cannot be used with --endpoint"},
		{"ca-file", !o.insecure, "cannot be used with --insecure"},
		{"endpoint", o.credentialsFile != "", "needs --credentials-file: a cluster's credentials go only to its own Prism Central"},
		{"api", o.api == string(prism.V3) || o.api == string(prism.V4) || strings.EqualFold(o.api, string(infrav1.PrismAPIAuto)), "must be Auto, v3 or v4"},
	} {
		for flag := range strings.FieldsSeq(rule.flags) {
			if o.flags.Changed(flag) && !rule.allowed {
				return fmt.Errorf("--%s %s", flag, rule.problem)
			}
		}
	}
	return nil
}

// CheckPrism prints a verdict on each assumption about Prism Central, and on each permission.
// When the context ends it deletes any VM that it made, and only then returns.
func CheckPrism(ctx context.Context, o CheckOptions, out, progress io.Writer) error {
	if err := o.validate(); err != nil {
		return err
	}
	settings, err := o.account(ctx)
	if err != nil {
		return err
	}
	transport, err := rest.NewTransport([]byte(settings.TrustBundle), settings.Insecure, http.ProxyFromEnvironment)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	report, err := prismcheck.Run(ctx, prismcheck.Options{
		Account: settings, CreateVM: o.createVM, Element: o.element, Project: o.project,
		Clock: clock.RealClock{}, Transport: transport, UserAgent: name + "-check/" + version.Version, Progress: progress,
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s %s\n", name, version.Version)
	err = report.Write(out)
	switch {
	case len(report.Unfinished) > 0:
		return fmt.Errorf("the check did not finish. %s", strings.Join(report.Unfinished, " "))
	case err == nil && report.NeedsAttention:
		return ErrNeedsAttention
	}
	return err
}

func (o CheckOptions) account(ctx context.Context) (settings account.Config, err error) {
	if o.endpoint != "" {
		settings, err = o.accountFromFiles()
	} else {
		settings, err = o.accountFromCluster(ctx)
	}
	if strings.EqualFold(o.api, string(infrav1.PrismAPIAuto)) {
		settings.API = ""
	} else if o.api != "" {
		settings.API = prism.Version(o.api)
	}
	return settings, err
}

func (o CheckOptions) accountFromFiles() (settings account.Config, err error) {
	if settings.Address, settings.Port, err = config.ParseEndpoint(o.endpoint); err != nil {
		return settings, fmt.Errorf("--endpoint: %w", err)
	}
	text, err := readText(o.credentialsFile)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		// What is not a file's name may be the password, or the file's text.
		return settings, fmt.Errorf("--credentials-file: %w; give the path of a file that holds the credentials", failure.Err)
	} else if err != nil {
		return settings, fmt.Errorf("--credentials-file: %w", err)
	}
	if settings.Credentials, err = config.ParseCredentials(text); err != nil {
		return settings, fmt.Errorf("--credentials-file %s: %w", o.credentialsFile, err)
	}
	if settings.Insecure = o.insecure; o.caFile == "" {
		return settings, nil
	}
	if settings.TrustBundle, err = readText(o.caFile); err != nil {
		return settings, fmt.Errorf("--ca-file: %w", err)
	}
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(settings.TrustBundle)) {
		return settings, fmt.Errorf("--ca-file %s: it holds no PEM certificate", o.caFile)
	}
	return settings, nil
}

// readText follows a byte order mark, which Windows puts before both UTF-8 and UTF-16.
func readText(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(data), err
}

// accountFromCluster reads what the provider would, under the same rule on where credentials may go.
func (o CheckOptions) accountFromCluster(ctx context.Context) (account.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	restConfig, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return account.Config{}, errors.New("there is no cluster to ask: give --kubeconfig, or --endpoint and --credentials-file")
	} else if err != nil {
		return account.Config{}, err
	}
	scheme := runtime.NewScheme()
	if err := kinds.AddToScheme(scheme); err != nil {
		return account.Config{}, err
	}
	c, err := client.New(restConfig, client.Options{Scheme: scheme})
	if err != nil {
		return account.Config{}, err
	}
	return o.accountFrom(ctx, c)
}

func (o CheckOptions) accountFrom(ctx context.Context, c client.Reader) (_ account.Config, err error) {
	reader := config.NewReader(c, c, nil)
	if o.namespace == names.MachineNamespace {
		reader.EndpointSecret = names.PrismEndpointSecret
		o.provider.defaultPrismSecret = cmp.Or(o.provider.defaultPrismSecret, names.MachineNamespace+"/"+names.DefaultCredentialsSecret)
	}
	if reader.DefaultSecret, err = o.provider.defaultSecret(); err != nil {
		return account.Config{}, err
	}
	var list infrav1.NutanixClusterList
	if err := c.List(ctx, &list, client.InNamespace(o.namespace)); err != nil {
		return account.Config{}, fmt.Errorf("listing NutanixClusters: %w", err)
	}
	var all []string
	for i, cluster := range list.Items {
		if cluster.Name == o.cluster || o.cluster == "" && len(list.Items) == 1 {
			return reader.AccountConfig(ctx, &list.Items[i], nil)
		}
		all = append(all, cluster.Name)
	}
	if len(all) == 0 {
		return account.Config{}, fmt.Errorf("namespace %s has no NutanixCluster: give --namespace, or --endpoint and --credentials-file", o.namespace)
	}
	return account.Config{}, fmt.Errorf("--cluster: give one of the NutanixClusters in %s: %s", o.namespace, strings.Join(all, ", "))
}
