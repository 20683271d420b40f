// Command capibridge-provider is the Cluster API infrastructure provider for Nutanix.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/capibridge/capibridge/pkg/provider"
)

// maxVerbosity keeps out client-go's dumps of replies, which would show Secrets.
const maxVerbosity = 7

func main() {
	var o provider.Options
	flags := pflag.NewFlagSet("capibridge-provider", pflag.ContinueOnError)
	flags.StringVar(&o.Namespace, "namespace", "", "The namespace to watch. The default is all of them.")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "Act only while holding a lease.")
	flags.StringVar(&o.LeaderElectNamespace, "leader-elect-namespace", os.Getenv("POD_NAMESPACE"), "The namespace of the lease. The default is the pod's.")
	flags.StringVar(&o.HealthAddr, "health-addr", ":9440", "The address of /healthz and /readyz, or 0 for none.")
	flags.StringVar(&o.MetricsAddr, "metrics-addr", "0", "The address of /metrics, which is served over HTTPS to authorized callers, or 0 for none.")
	flags.StringVar(&o.MetricsCertDir, "metrics-cert-dir", "", "The directory of tls.crt and tls.key for /metrics. The default is a self-signed certificate.")
	flags.StringVar(&o.TLSMinVersion, "tls-min-version", "VersionTLS12", "The oldest TLS version that /metrics accepts.")
	flags.StringSliceVar(&o.TLSCipherSuites, "tls-cipher-suites", nil, "The cipher suites that /metrics accepts, by their IANA names.")
	flags.Float64Var(&o.PrismRequestsPerSecond, "prism-requests-per-second", 25, "The limit on requests by each Prism account. The smallest Prism Central allows 30.")
	verbosity := flags.IntP("v", "v", 2, "How much to log. 4 shows each request to Prism Central, and 7 is the most.")
	flags.AddGoFlag(flag.CommandLine.Lookup("kubeconfig"))

	err := flags.Parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "capibridge-provider:", err)
		os.Exit(2)
	}
	if err := run(o, min(*verbosity, maxVerbosity)); err != nil {
		fmt.Fprintln(os.Stderr, "capibridge-provider:", err)
		os.Exit(1)
	}
}

func run(o provider.Options, verbosity int) error {
	var level klog.Level
	if err := level.Set(strconv.Itoa(verbosity)); err != nil {
		return err
	}
	defer klog.Flush()
	ctrl.SetLogger(klog.Background())
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	return provider.Run(ctrl.SetupSignalHandler(), config, o)
}
