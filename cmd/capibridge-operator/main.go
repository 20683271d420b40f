// Command capibridge-operator installs Cluster API on an OpenShift cluster that
// runs on Nutanix, and bridges the Machine API to it.
package main

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"time"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/capibridge/capibridge/pkg/operator"
)

func main() {
	o := operator.Options{
		Image:             os.Getenv("RELATED_IMAGE_CAPIBRIDGE"),
		Version:           os.Getenv("RELEASE_VERSION"),
		PodName:           os.Getenv("POD_NAME"),
		PodNamespace:      os.Getenv("POD_NAMESPACE"),
		OperatorCondition: os.Getenv("OPERATOR_CONDITION_NAME"),
		SetVerbosity:      setVerbosity,
	}
	flag.StringVar(&o.HealthAddr, "health-addr", ":9440", "Address for /healthz and /readyz.")
	flag.StringVar(&o.MetricsAddr, "metrics-addr", ":8443", "Address for metrics, over TLS. 0 turns them off.")
	flag.StringVar(&o.MetricsCertDir, "metrics-cert-dir", "", "Folder with tls.crt and tls.key. Without them a certificate is made up.")
	flag.BoolVar(&o.OLM, "olm", false, "This copy was installed by OLM, and stands by while another is installed.")
	flag.DurationVar(&o.DegradedAfter, "degraded-after", 5*time.Minute,
		"How long a problem must last to be reported as Degraded. A rollout gets twice as long, and a handover six times.")
	flag.Parse()
	if flag.NArg() > 0 || o.DegradedAfter <= 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctrl.SetLogger(klog.Background())
	config, err := ctrl.GetConfig()
	if err == nil {
		err = operator.Run(ctrl.SetupSignalHandler(), config, o)
	}
	klog.Flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, "capibridge-operator:", err)
		os.Exit(1)
	}
}

func setVerbosity(level int) {
	// Setting any Level sets klog's own, and a number is always accepted.
	_ = new(klog.Level).Set(strconv.Itoa(level))
}
