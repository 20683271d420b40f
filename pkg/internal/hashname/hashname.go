// Package hashname makes object names that end in a hash. Stored objects have
// these names, so the same input must give the same name in every release.
package hashname

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

const hashLength = 8

// Append appends a hash of content to as much of prefix as fits 63 characters.
func Append(prefix, content string) string {
	sum := sha256.Sum256([]byte(content))
	hash := hex.EncodeToString(sum[:])[:hashLength]
	prefix = prefix[:min(len(prefix), validation.LabelValueMaxLength-hashLength-1)]
	if prefix = strings.Trim(prefix, "-._"); prefix == "" {
		return hash
	}
	return prefix + "-" + hash
}

// Template names a set's NutanixMachineTemplate after its content.
func Template(set string, vm infrav1.NutanixMachineSpec) string {
	content, _ := json.Marshal(vm) // An API struct cannot fail to marshal.
	return Append(set, set+"\n"+string(content))
}
