package v3

import (
	"context"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

// VerifyPassword logs in again, with a request that every role may make.
func (c *Client) VerifyPassword(ctx context.Context) error {
	return c.http.VerifyPassword(func(fresh *rest.Client) error {
		_, err := New(fresh, c.clock).Clusters(ctx)
		return err
	})
}
