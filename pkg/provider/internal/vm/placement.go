package vm

import infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"

// IsOn says whether the VM is on a Prism Element.
func (o *Observation) IsOn(element infrav1.NutanixResourceIdentifier) bool {
	return identifies(element, o.Element, o.Zone)
}
