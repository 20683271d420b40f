// Package reference finds the files of other projects that some tests compare
// ours with. The repository does not carry them: docs/sandbox.md says what they are.
package reference

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// Dir returns a folder of the references, which are in $CAPIBRIDGE_REFERENCE or
// else in shared/reference beside the checkout. It skips the test only if there
// are none at all: references that lack the folder fail it.
func Dir(t testing.TB, folder string) string {
	t.Helper()
	root := os.Getenv("CAPIBRIDGE_REFERENCE")
	if root == "" {
		checkout, err := tools.Checkout()
		if err != nil {
			t.Fatal(err)
		}
		root = filepath.Join(checkout, "..", "shared", "reference")
		if _, err := os.Stat(root); errors.Is(err, fs.ErrNotExist) {
			t.Skip("the outside references are not here: set CAPIBRIDGE_REFERENCE")
		}
	}
	dir := filepath.Join(root, folder)
	if _, err := os.Stat(dir); err != nil {
		t.Fatalf("The outside references: %v", err)
	}
	return dir
}
