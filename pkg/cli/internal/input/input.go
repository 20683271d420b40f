// Package input reads Kubernetes objects from files, folders and standard
// input, within fixed limits. Files are YAML or JSON, in UTF-8 or in UTF-16 with a byte-order mark.
package input

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Document is one object. The items of a List are Documents of their own.
type Document struct {
	// File is the path that was read, or "stdin".
	File string
	// Line is where the object, or the List around it, starts.
	Line int
	// APIVersion, Kind, Name and Namespace are empty where the object has none.
	APIVersion, Kind, Name, Namespace string
	// JSON is the whole object.
	JSON []byte
}

// Group is the API group of the object.
func (d Document) Group() string {
	group, _, ok := strings.Cut(d.APIVersion, "/")
	if !ok {
		return ""
	}
	return group
}

// String says which object this is, for the start of a message. No valid name is cut.
func (d Document) String() string {
	if d.Kind != "" && d.Name != "" {
		return fmt.Sprintf("%s: %.253s %.253s", d.File, d.Kind, d.Name)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %.253s", d.File, d.Line, d.Kind), ": ")
}

// Reader reads Documents. The zero value is ready for files and folders.
type Reader struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Recursive reads the folders within a folder too.
	Recursive bool

	used usage
}

// Read returns the objects in the paths, in order; a folder's .yaml, .yml and
// .json files go by name. It reads on after a bad file, and returns what it
// could read together with every error, each naming its file. Once the input
// is over a limit, it returns only that.
func (r *Reader) Read(paths ...string) ([]Document, error) {
	var (
		docs  []Document
		errs  []error
		files []string
	)
	for _, path := range paths {
		found, err := r.files(path)
		if files, errs = append(files, found...), append(errs, err); overLimit(err) {
			return nil, err
		}
	}
	read := sets.New[string]()
	for _, file := range files {
		if read.Has(file) {
			continue
		}
		read.Insert(file)
		found, err := r.file(file)
		if docs, errs = append(docs, found...), append(errs, err); overLimit(err) {
			return nil, err
		}
	}
	return docs, errors.Join(errs...)
}

func overLimit(err error) bool {
	_, ok := errors.AsType[limitError](err)
	return ok
}

func (r *Reader) files(path string) ([]string, error) {
	if path == "-" {
		return []string{path}, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, named(path, err)
	}
	if !info.IsDir() {
		return []string{filepath.Clean(path)}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, named(path, err)
	}
	var (
		files []string
		errs  []error
	)
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
			// Editors' locks, macOS's ._ files and .git.
		case entry.IsDir() && r.Recursive:
			found, err := r.files(child)
			if files, errs = append(files, found...), append(errs, err); overLimit(err) {
				return nil, err
			}
		case !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(child))):
			if r.used.files++; r.used.files > maxFiles {
				return nil, named(path, errTooManyFiles)
			}
			files = append(files, child)
		}
	}
	return files, errors.Join(errs...)
}

func (r *Reader) file(path string) ([]Document, error) {
	source := r.Stdin
	if path == "-" {
		path = "stdin"
	} else {
		f, err := os.Open(path)
		if err != nil {
			return nil, named(path, err)
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && int64(r.used.bytes)+info.Size() > MaxBytes {
			return nil, named(path, ErrTooLarge)
		}
		source = f
	}
	if source == nil {
		return nil, errors.New("stdin cannot be read here; name a file")
	}
	data, err := io.ReadAll(io.LimitReader(source, int64(MaxBytes-r.used.bytes+1)))
	if err != nil {
		return nil, named(path, err)
	}
	if r.used.bytes += len(data); r.used.bytes > MaxBytes {
		return nil, named(path, ErrTooLarge)
	}
	return r.Parse(path, data)
}

// Parse is Read for content that is in memory already. Messages call it path.
func (r *Reader) Parse(path string, data []byte) ([]Document, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, named(path, err)
	}
	if err := r.used.checkText(text); err != nil {
		return nil, named(path, err)
	}
	values, err := r.parse(text)
	if overLimit(err) {
		return nil, named(path, err)
	}
	errs := []error{named(path, err)}
	var docs []Document
	for _, v := range values {
		found, err := r.flatten(Document{File: path, Line: v.line, JSON: v.json}, 0)
		if docs, errs = append(docs, found...), append(errs, err); overLimit(err) {
			return nil, err
		}
	}
	return docs, errors.Join(errs...)
}

const maxListDepth = 3

// flatten fills in a Document's identity, and opens Lists and arrays. The
// Document brings the type that its List implies: the API server leaves it out of items.
func (r *Reader) flatten(doc Document, depth int) ([]Document, error) {
	var items []json.RawMessage
	switch doc.JSON[0] {
	case 'n':
		return nil, nil
	case '[':
		if err := json.Unmarshal(doc.JSON, &items); err != nil {
			return nil, fmt.Errorf("%s: %w", doc, err)
		}
	case '{':
		var header struct {
			APIVersion string            `json:"apiVersion"`
			Kind       string            `json:"kind"`
			Items      []json.RawMessage `json:"items"`
			Metadata   struct {
				Name      string `json:"name"`
				Namespace string `json:"namespace"`
			} `json:"metadata"`
		}
		// A field of the wrong type stays empty here. Whoever decodes the object reports it.
		_ = json.Unmarshal(doc.JSON, &header)
		if header.Kind != "" || header.APIVersion != "" {
			doc.APIVersion, doc.Kind = header.APIVersion, header.Kind
		}
		kind, isList := strings.CutSuffix(doc.Kind, "List")
		if !isList {
			doc.Name, doc.Namespace = header.Metadata.Name, header.Metadata.Namespace
			if len(doc.JSON) > maxObjectBytes {
				return nil, fmt.Errorf("%s: is over 3 MiB, which no API server accepts", doc)
			}
			return []Document{doc}, nil
		}
		items, doc.Kind = header.Items, kind
	default:
		return nil, fmt.Errorf("%s:%d: not a Kubernetes object", doc.File, doc.Line)
	}
	if depth == maxListDepth {
		return nil, fmt.Errorf("%s:%d: lists are nested too deeply", doc.File, doc.Line)
	}
	var (
		docs []Document
		errs []error
	)
	for _, item := range items {
		if err := r.used.countObject(); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", doc.File, doc.Line, err)
		}
		doc.JSON = item
		found, err := r.flatten(doc, depth+1)
		if docs, errs = append(docs, found...), append(errs, err); overLimit(err) {
			return nil, err
		}
	}
	return docs, errors.Join(errs...)
}

// named puts the path before each error in err, once.
func named(path string, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var errs []error
		for _, e := range joined.Unwrap() {
			errs = append(errs, named(path, e))
		}
		return errors.Join(errs...)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}
