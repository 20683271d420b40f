package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// epoch is the time of every file and image. It is the earliest that a zip file can hold.
var epoch = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)

// A format writes a folder's files to a stream.
type format func(io.Writer, fs.FS) error

// pack writes an archive that depends only on the names and content of a
// folder's files, and on which of them are programs.
func pack(file, folder string, write format) error {
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	if err := errors.Join(write(out, os.DirFS(folder)), out.Close()); err != nil {
		return fmt.Errorf("packing %s: %w", file, err)
	}
	return nil
}

func asTar(out io.Writer, files fs.FS) error {
	w := tar.NewWriter(out)
	err := walk(files, func(name string, mode fs.FileMode, size int64) (io.Writer, error) {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: int64(mode.Perm()), Size: size, ModTime: epoch}
		if mode.IsDir() {
			header.Typeflag = tar.TypeDir
		}
		return w, w.WriteHeader(header)
	})
	return errors.Join(err, w.Close())
}

func asTarGz(out io.Writer, files fs.FS) error {
	w := gzip.NewWriter(out)
	return errors.Join(asTar(w, files), w.Close())
}

func asZip(out io.Writer, files fs.FS) error {
	w := zip.NewWriter(out)
	err := walk(files, func(name string, mode fs.FileMode, _ int64) (io.Writer, error) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: epoch}
		header.SetMode(mode)
		return w.CreateHeader(header)
	})
	return errors.Join(err, w.Close())
}

// walk copies each file, in order of name, to the writer that add returns. The modes
// ignore the builder's umask, since OpenShift runs a pod as a user that owns no file.
func walk(files fs.FS, add func(name string, mode fs.FileMode, size int64) (io.Writer, error)) error {
	return fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			_, err := add(name+"/", fs.ModeDir|0o755, 0)
			return err
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		w, err := add(name, mode, info.Size())
		if err != nil {
			return err
		}
		_, err = io.Copy(w, file)
		return err
	})
}
