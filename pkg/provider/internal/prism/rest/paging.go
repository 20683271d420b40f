package rest

import "github.com/capibridge/capibridge/pkg/provider/internal/prism"

const maxPages = 500

// Collect reads a list to its end. fetch is given the page's number and how
// many entities came before it, and returns the page and the list's length.
// Entities can come and go meanwhile, so repeats are dropped, and a page with
// nothing new ends the list.
func Collect[T any](operation string, id func(T) string, fetch func(page, offset int) ([]T, int, error)) ([]T, error) {
	var all []T
	seen, offset := map[string]bool{}, 0
	for page := range maxPages {
		items, total, err := fetch(page, offset)
		if err != nil {
			return nil, err
		}
		before := len(all)
		for _, item := range items {
			// An entity with no ID cannot be told from another, so it is kept.
			if key := id(item); key == "" || !seen[key] {
				seen[key] = true
				all = append(all, item)
			}
		}
		offset += len(items)
		if len(all) == before || offset >= total {
			return all, nil
		}
	}
	return nil, &prism.Error{Class: prism.ErrUnavailable, Operation: operation, Message: "the list does not end"}
}
