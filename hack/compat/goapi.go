package main

import (
	"context"
	"fmt"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

const notPromisedFile = "hack/compat/not-promised.txt"

// checkGoAPI runs apidiff on the packages whose API is promised.
func checkGoAPI(ctx context.Context, oldDir, newDir string) (broken []string, compared int, err error) {
	list, err := os.ReadFile(filepath.Join(newDir, notPromisedFile))
	if err != nil {
		return nil, 0, err
	}
	notPromised := strings.Split(string(list), "\n")
	before, err := loadPromisedPackages(ctx, oldDir)
	if err != nil {
		return nil, 0, err
	}
	after, err := loadPromisedPackages(ctx, newDir)
	if err != nil {
		return nil, 0, err
	}
	for _, path := range slices.Sorted(maps.Keys(before)) {
		if after[path] == nil {
			broken = append(broken, path+": package removed")
			continue
		}
		for _, change := range apidiff.Changes(before[path], after[path]).Changes {
			name := changedName(change)
			typeName, _, _ := strings.Cut(name, ".")
			if !change.Compatible && !slices.Contains(notPromised, path+" "+name) && !slices.Contains(notPromised, path+" "+typeName) {
				broken = append(broken, path+" "+change.Message)
			}
		}
	}
	return broken, len(before), nil
}

// changedName returns "T.M" for a change such as "(*T).M: removed". apidiff gives only the text.
func changedName(change apidiff.Change) string {
	name, _, _ := strings.Cut(change.Message, ":")
	return strings.NewReplacer("(*", "", ")", "").Replace(name)
}

// loadPromisedPackages returns them by their paths within the module.
func loadPromisedPackages(ctx context.Context, dir string) (map[string]*types.Package, error) {
	config := &packages.Config{Context: ctx, Dir: dir, Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}
	loaded, err := packages.Load(config, "./api/...", "./pkg/convert")
	if err != nil {
		return nil, err
	}
	byPath := map[string]*types.Package{}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, fmt.Errorf("loading %s in %s: %w", p.ID, dir, p.Errors[0])
		}
		byPath[strings.TrimPrefix(p.PkgPath, p.Module.Path+"/")] = p.Types
	}
	return byPath, nil
}
