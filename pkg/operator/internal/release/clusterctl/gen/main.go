// Command gen writes infrastructure-components.yaml to the file that it is given.
package main

import (
	"fmt"
	"os"

	"github.com/capibridge/capibridge/pkg/operator/internal/release/clusterctl"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: gen OUTPUT-FILE")
		os.Exit(2)
	}
	data, err := clusterctl.Components()
	if err == nil {
		err = os.WriteFile(os.Args[1], data, 0o644)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
