package command

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// dryRunMode is the value of --dry-run. It takes oc's words, and those of a boolean flag.
type dryRunMode string

const (
	dryRunNone   dryRunMode = ""
	dryRunClient dryRunMode = "client"
	dryRunServer dryRunMode = "server"
)

func (d *dryRunMode) addFlag(cmd *cobra.Command) {
	cmd.Flags().Var(d, "dry-run", "Make the checks of a real run, and change nothing; with client, the API server is not asked whether it would allow the writes")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = string(dryRunServer)
}

func (d *dryRunMode) String() string { return string(*d) }
func (d *dryRunMode) Type() string   { return "server|client|none" }

func (d *dryRunMode) Set(value string) error {
	switch on, err := strconv.ParseBool(value); {
	case on || value == string(dryRunServer):
		*d = dryRunServer
	case err == nil || value == "none":
		*d = dryRunNone
	case value == string(dryRunClient):
		*d = dryRunClient
	default:
		return errors.New("use one of server, client, none")
	}
	return nil
}

func (d *dryRunMode) on() bool { return *d != dryRunNone }

// write makes a write, or has the API server only judge it, or leaves it out.
func (d *dryRunMode) write(c client.Client, write func(client.Writer) error) error {
	switch *d {
	case dryRunClient:
		return nil
	case dryRunServer:
		return write(client.NewDryRunClient(c))
	}
	return write(c)
}
