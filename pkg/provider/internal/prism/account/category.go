package account

import (
	"context"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// EnsureCategory returns a category, creating it if it is missing.
func (a *Account) EnsureCategory(ctx context.Context, key, value, project string) (prism.Category, error) {
	a.creating.Lock()
	defer a.creating.Unlock()
	found, err := a.Category(ctx, key, value, project)
	if err == nil && found == nil {
		_, err = Call(ctx, a, func(api prism.API) (struct{}, error) { return struct{}{}, api.CreateCategory(ctx, key, value, project) })
		a.category(categoryKey{key, value, project}).expire()
		if err == nil {
			found, err = a.Category(ctx, key, value, project)
		}
	}
	if err != nil {
		return prism.Category{}, err
	}
	if found == nil {
		return prism.Category{}, &prism.Error{Class: prism.ErrConflict, Operation: "create category", Message: "it is not listed yet"}
	}
	return *found, nil
}
