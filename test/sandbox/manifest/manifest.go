// Package manifest reads Kubernetes objects of any kind from YAML and JSON, and applies them.
package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Object is an object whose kind is known only when the file is read.
type Object = *unstructured.Unstructured

// How long Retry tries for.
const patience = 3 * time.Minute

// Decode returns the objects in a stream of documents, with Lists unpacked.
func Decode(data []byte) ([]Object, error) {
	var objects []Object
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))), 4096)
	for document := 1; ; document++ {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil && len(raw) > 0 && string(raw) != "null" {
			objects, err = appendDecoded(objects, raw)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", document, err)
		}
	}
}

func appendDecoded(objects []Object, raw []byte) ([]Object, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(raw); runtime.IsMissingKind(err) {
		// The library's message quotes the document, which may be a Secret.
		return nil, errors.New("it has no kind")
	} else if err != nil {
		return nil, err
	}
	if !object.IsList() {
		return append(objects, object), nil
	}
	err := object.EachListItem(func(item runtime.Object) error {
		objects = append(objects, item.(Object))
		return nil
	})
	return objects, err
}

// Read decodes a file, or a directory's YAML and JSON files in the order of their names.
func Read(path string) ([]Object, error) {
	files, err := Files(path)
	if err != nil {
		return nil, err
	}
	var all []Object
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		objects, err := Decode(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, objects...)
	}
	return all, nil
}

// Files lists a directory's YAML and JSON files by name. A file stands for itself.
func Files(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

// As converts an object to its Go type.
func As[T any](object Object) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return nil, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return typed, nil
}

// From converts a typed object, whose TypeMeta must be set.
func From(typed client.Object) (Object, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	delete(content, "status")
	dropNulls(content)
	return &unstructured.Unstructured{Object: content}, err
}

// dropNulls removes the fields that a Go type failed to omit. A create ignores them, but an apply is refused.
func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if dropNulls(field); field == nil {
				delete(value, key)
			}
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}

// Edit changes an object through its Go type.
func Edit[T any, P interface {
	*T
	client.Object
}](object Object, edit func(P)) error {
	typed, err := As[T](object)
	if err != nil {
		return err
	}
	edit(typed)
	edited, err := From(P(typed))
	object.Object = edited.Object
	return err
}

// Apply applies objects in order, on the server's side, as the named manager.
func Apply(ctx context.Context, c client.Client, manager string, objects ...Object) error {
	for _, object := range objects {
		if err := Retry(ctx, func() error {
			return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner(manager), client.ForceOwnership)
		}); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// Retry repeats a write while it fails because a CRD, a namespace or a webhook is not there yet.
func Retry(ctx context.Context, write func() error) error {
	for deadline := time.Now().Add(patience); ; {
		err := write()
		early := meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err)
		if !early || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		case <-time.After(200 * time.Millisecond):
		}
	}
}
