package prism

import "context"

type yieldingKey struct{}

// Yielding marks requests that can wait, such as a deletion's. They leave others a share of any limit that both need.
func Yielding(ctx context.Context) context.Context {
	return context.WithValue(ctx, yieldingKey{}, true)
}

// Yields says whether a context came from Yielding.
func Yields(ctx context.Context) bool { return ctx.Value(yieldingKey{}) != nil }
