// Command oldrelease extracts the release to compare with, or says why it cannot, as
// in a shallow clone. It needs only the standard library, so make can run it before any long build.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/capibridge/capibridge/test/oldrelease"
)

func main() {
	from := flag.String("from", "", "The git ref of the release. The default is the one in "+oldrelease.RefFile+".")
	flag.Parse()
	checkout, err := os.Getwd()
	if err == nil {
		_, err = oldrelease.Extract(context.Background(), checkout, *from)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
