// Command kubetools installs the Kubernetes programs if they are missing, or says
// what to install. It needs only the standard library, so make can run it before any long build.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/capibridge/capibridge/test/sandbox/tools"
)

func main() {
	sandbox := flag.Bool("sandbox", false, "Find all that a sandbox needs, and not only etcd and the API server.")
	flag.Parse()
	var others []string
	if *sandbox {
		others = tools.ForSandbox
	}
	set, err := tools.Find(context.Background(), others...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(set.Dir)
}
