package v1alpha1

import "github.com/capibridge/capibridge/api/internal/quantity"

// UnmarshalJSON reads a size that cannot be parsed safely, such as 1e-999999999,
// as 0, which is invalid. One stored object could otherwise hang all its readers.
func (c *CAPIBridge) UnmarshalJSON(data []byte) error {
	type plain CAPIBridge
	return quantity.Unmarshal(data, (*plain)(c))
}
