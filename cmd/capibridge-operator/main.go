// Command capibridge-operator installs Cluster API on an OpenShift cluster that
// runs on Nutanix, and bridges the Machine API to it.
package main

import (
	"context"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/cmd/internal/daemon"
	"github.com/capibridge/capibridge/pkg/operator"
)

func main() {
	o := operator.Options{
		Image:             os.Getenv("RELATED_IMAGE_CAPIBRIDGE"),
		Version:           os.Getenv("RELEASE_VERSION"),
		PodNamespace:      os.Getenv("POD_NAMESPACE"),
		OperatorCondition: os.Getenv("OPERATOR_CONDITION_NAME"),
		SetVerbosity:      daemon.SetVerbosity,
	}
	flags := pflag.NewFlagSet("capibridge-operator", pflag.ContinueOnError)
	o.AddFlags(flags)
	daemon.SaveMemory(50)
	daemon.Main(flags, func(ctx context.Context, config *rest.Config) error { return operator.Run(ctx, config, o) })
}
