// Command gen bounds every quantity in the CRD files that it is given. No marker
// can reach a quantity in a map, or in a type of another module.
package main

import (
	"bytes"
	"log"
	"os"

	"github.com/capibridge/capibridge/api/internal/quantity"
)

// unbounded is the pattern that controller-gen gives a quantity.
const unbounded = `^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$`

func main() {
	for _, file := range os.Args[1:] {
		text, err := os.ReadFile(file)
		if err == nil {
			err = os.WriteFile(file, bytes.ReplaceAll(text, []byte(unbounded), []byte(quantity.Pattern)), 0o644)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
