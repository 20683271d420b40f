package installer

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Action is what happens to one file.
type Action struct {
	Path string
	// Verb is created, updated, unchanged or removed.
	Verb string
}

// Unchanged is the Verb of a file that is right already.
const Unchanged = "unchanged"

// Preview says what Apply would do in dir, or fails where Apply would find something in the way.
func (c *Changes) Preview(dir string) ([]Action, error) {
	var out []Action
	for _, file := range c.Write {
		path := filepath.Join(dir, file.Path)
		switch old, err := os.ReadFile(path); {
		case errors.Is(err, os.ErrNotExist):
			out = append(out, Action{path, "created"})
		case err != nil:
			return nil, err
		case bytes.Equal(old, file.Data):
			out = append(out, Action{path, Unchanged})
		default:
			out = append(out, Action{path, "updated"})
		}
	}
	for _, path := range c.Remove {
		path = filepath.Join(dir, path)
		if _, err := os.ReadFile(path); err != nil {
			return nil, err
		}
		out = append(out, Action{path, "removed"})
	}
	return out, nil
}

// Apply makes the changes in dir, or, on an error, puts everything back.
// Removals come last, so a run that is killed loses nothing and can be repeated.
// If then is not nil it runs once the files are in place, and its error undoes them too.
func (c *Changes) Apply(dir string, then func() error) (err error) {
	var j journal
	defer func() {
		if err != nil {
			err = errors.Join(err, j.undo())
		}
	}()
	for _, file := range c.Write {
		if err := j.write(filepath.Join(dir, file.Path), file.Data); err != nil {
			return err
		}
	}
	for _, path := range c.Remove {
		if err := j.remove(filepath.Join(dir, path)); err != nil {
			return err
		}
	}
	if then == nil {
		return nil
	}
	return then()
}

// journal holds the steps that take changes back.
type journal []func() error

func (j journal) undo() error {
	var errs []error
	for _, step := range slices.Backward(j) {
		if err := step(); err != nil {
			errs = append(errs, fmt.Errorf("could not be undone: %w", err))
		}
	}
	return errors.Join(errs...)
}

func (j *journal) mkdir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := j.mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o750); err != nil {
		return err
	}
	*j = append(*j, func() error { return os.Remove(path) })
	return nil
}

func (j *journal) write(path string, data []byte) error {
	if err := j.mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	undo := func() error { return os.Remove(path) }
	switch old, err := os.ReadFile(path); {
	case err == nil && bytes.Equal(old, data):
		return nil
	case err == nil:
		undo = func() error { return replace(path, old) }
	case !errors.Is(err, os.ErrNotExist):
		return err
	}
	if err := replace(path, data); err != nil {
		return err
	}
	*j = append(*j, undo)
	return nil
}

func (j *journal) remove(path string) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	*j = append(*j, func() error { return replace(path, old) })
	return nil
}

// replace never leaves half a file. The temporary one has a name that no installer reads.
func replace(path string, data []byte) error {
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp")
	err := os.WriteFile(temporary, data, 0o640)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary) // It may never have been made.
	}
	return err
}
