package account

import (
	"context"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// VerifyPassword says whether Prism Central would still accept a login. Other calls
// cannot tell, since they go on in their session after the password has been changed.
func (a *Account) VerifyPassword(ctx context.Context) error {
	_, err := Call(ctx, a, func(api prism.API) (none struct{}, _ error) {
		if api.Version() == prism.V3 {
			return none, a.v3.VerifyPassword(ctx)
		}
		return none, a.v4.VerifyPassword(ctx)
	})
	return err
}
