package bundle

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// File is a file that appears whole or not at all, that only its owner can read, and that replaces no other.
type File struct {
	path      string
	temporary *os.File
}

// Create fails at once if the file exists or cannot be written. Call Discard when done with it.
func Create(path string) (*File, error) {
	f := &File{path: path}
	_, err := os.Lstat(path)
	if err == nil {
		return nil, f.failed(fs.ErrExist)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, f.failed(err)
	}
	if f.temporary, err = os.CreateTemp(filepath.Dir(path), ".capibridge-doctor-*"); err != nil {
		return nil, f.failed(err)
	}
	return f, nil
}

// Save gives the file its contents and its name.
func (f *File) Save(write func(io.Writer) error) error {
	if err := errors.Join(write(f.temporary), f.temporary.Sync(), f.temporary.Close()); err != nil {
		return f.failed(err)
	}
	// A rename would replace a file that has appeared since Create, so the name is claimed first.
	claim, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return f.failed(err)
	}
	if err := errors.Join(claim.Close(), os.Rename(f.temporary.Name(), f.path)); err != nil {
		return f.failed(errors.Join(err, os.Remove(f.path)))
	}
	return nil
}

// Discard removes what has not been saved.
func (f *File) Discard() {
	// After Save, it is closed and gone already.
	_, _ = f.temporary.Close(), os.Remove(f.temporary.Name())
}

// failed names the file that was asked for, and not the temporary one.
func (f *File) failed(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s: exists already; remove it, or give --bundle another name", f.path)
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return fmt.Errorf("%s: cannot write the bundle: %w", f.path, err)
}
