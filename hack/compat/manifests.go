package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// checkCRDs finds the fields of served versions that are gone, have another type, or have lost a value.
func checkCRDs(_ context.Context, oldDir, newDir string) (broken []string, compared int, err error) {
	before, err := crdFields(oldDir)
	if err != nil {
		return nil, 0, err
	}
	after, err := crdFields(newDir)
	if err != nil {
		return nil, 0, err
	}
	for _, field := range slices.Sorted(maps.Keys(before)) {
		was, now := before[field], after[field]
		switch {
		case now == nil:
			broken = append(broken, field+": removed")
		case now.Type != was.Type:
			broken = append(broken, fmt.Sprintf("%s: changed from %s to %s", field, was.Type, now.Type))
		case len(now.Enum) > 0:
			for _, value := range was.Enum {
				if !slices.ContainsFunc(now.Enum, func(v apiextensionsv1.JSON) bool { return slices.Equal(v.Raw, value.Raw) }) {
					broken = append(broken, fmt.Sprintf("%s: no longer takes %s", field, value.Raw))
				}
			}
		}
	}
	return broken, len(before), nil
}

// crdFields returns the schema of each field, by a path such as "handovers.capibridge.openshift.io/v1alpha1.spec.phase".
func crdFields(dir string) (map[string]*apiextensionsv1.JSONSchemaProps, error) {
	fields := map[string]*apiextensionsv1.JSONSchemaProps{}
	var add func(string, *apiextensionsv1.JSONSchemaProps)
	add = func(field string, schema *apiextensionsv1.JSONSchemaProps) {
		fields[field] = schema
		for name, property := range schema.Properties {
			add(field+"."+name, &property)
		}
		if schema.Items != nil && schema.Items.Schema != nil {
			add(field+"[]", schema.Items.Schema)
		}
		if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
			add(field+".*", schema.AdditionalProperties.Schema)
		}
	}
	crds, err := readObjects[apiextensionsv1.CustomResourceDefinition](dir, "config/crd")
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			if version.Served {
				add(crd.Name+"/"+version.Name, version.Schema.OpenAPIV3Schema)
			}
		}
	}
	return fields, err
}

// checkManifests finds the objects that an upgrade would leave behind: neither
// the cluster-version operator nor oc apply deletes what is no longer listed.
func checkManifests(_ context.Context, oldDir, newDir string) (broken []string, compared int, err error) {
	describe := func(o metav1.PartialObjectMetadata) string { return o.Kind + " " + path.Join(o.Namespace, o.Name) }
	for _, folder := range []string{"manifests", "config/install"} {
		before, err := readObjects[metav1.PartialObjectMetadata](oldDir, folder)
		if err != nil {
			return nil, 0, err
		}
		after, err := readObjects[metav1.PartialObjectMetadata](newDir, folder)
		if err != nil {
			return nil, 0, err
		}
		for _, was := range before {
			// The files of kustomize itself have no name.
			if was.Name == "" {
				continue
			}
			compared++
			if !slices.ContainsFunc(after, func(now metav1.PartialObjectMetadata) bool { return describe(now) == describe(was) }) {
				broken = append(broken, fmt.Sprintf("%s: %s is no longer listed, so an upgrade would leave it behind", folder, describe(was)))
			}
		}
	}
	return broken, compared, nil
}

// readObjects reads a generated folder, which has one object in each file.
func readObjects[T any](dir, folder string) ([]T, error) {
	entries, err := os.ReadDir(filepath.Join(dir, folder))
	if err != nil {
		return nil, err
	}
	var objects []T
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".yaml" {
			continue
		}
		file := filepath.Join(dir, folder, entry.Name())
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var object T
		if err := yaml.Unmarshal(data, &object); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		objects = append(objects, object)
	}
	return objects, nil
}
