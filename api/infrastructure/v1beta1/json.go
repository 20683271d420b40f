package v1beta1

import "github.com/capibridge/capibridge/api/internal/quantity"

// UnmarshalJSON reads a size that cannot be parsed safely, such as 1e-999999999,
// as 0, which is invalid. One stored object could otherwise hang all its readers.
func (m *NutanixMachine) UnmarshalJSON(data []byte) error {
	type plain NutanixMachine
	return quantity.Unmarshal(data, (*plain)(m))
}

// UnmarshalJSON reads sizes as NutanixMachine's does.
func (t *NutanixMachineTemplate) UnmarshalJSON(data []byte) error {
	type plain NutanixMachineTemplate
	return quantity.Unmarshal(data, (*plain)(t))
}
