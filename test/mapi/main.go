// Command mapi runs the Machine API as an OpenShift cluster on Nutanix has it:
// machine-api-operator's own controllers and webhooks, in one process, with a
// test actuator in place of the Nutanix provider.
//
// It is a module of its own because machine-api-operator needs an older
// Kubernetes than the rest of the project.
package main

import (
	"flag"
	"fmt"
	"os"
)

const usage = `Usage:
  mapi run [flags]        run the controllers and webhooks
  mapi manifests [flags]  print their RBAC and webhook configurations
`

func main() {
	commands := map[string]func(*flag.FlagSet) func() error{"run": runCommand, "manifests": manifestsCommand}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	flags := flag.NewFlagSet("mapi "+os.Args[1], flag.ExitOnError)
	command := commands[os.Args[1]](flags)
	_ = flags.Parse(os.Args[2:]) // ExitOnError.
	if err := command(); err != nil {
		fmt.Fprintln(os.Stderr, "mapi:", err)
		os.Exit(1)
	}
}
