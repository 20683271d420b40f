package workerpool

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/capibridge/capibridge/pkg/convert"
)

const maxNameLength = 40

// CheckName applies the CAPIBridge's schema to the name of a pool that is to be listed in one.
func CheckName(name string) error {
	if len(name) > maxNameLength || len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("name: must have at most %d lower-case letters, digits and '-'", maxNameLength)
	}
	return nil
}

// Claims holds the names of the MachineDeployments that earlier pools have given.
// Pools of different names can collide: web over two failure domains gives web-0.
type Claims map[string]bool

// Claim adds the names of one pool's sets. It fails if another pool has one of them.
func (c Claims) Claim(sets []*convert.Set) error {
	for _, set := range sets {
		name := set.Deployment.Name
		if c[name] {
			return fmt.Errorf("name: another pool also gives a MachineDeployment named %s", name)
		}
		c[name] = true
	}
	return nil
}
