package redact

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/capibridge/capibridge/api/names"
)

var (
	sensitiveField = regexp.MustCompile(`(?i)(?:` + sensitiveWord + `|kubeconfig|credentials|secret)$`)
	// reference is a field that names a Secret, or that only ends in such a word.
	reference = regexp.MustCompile(`(?i)^(?:userDataSecret|credentialsSecret|automountServiceAccountToken|serviceAccountToken|secret)$`)

	// bulky fields say nothing that a report needs.
	bulky = []string{"managedFields", "caBundle", "openAPIV3Schema"}
	// opaque fields can hold anything. request and certificate are a certificate request's, and extra is about whoever made it.
	opaque = []string{"request", "certificate", "extra", "data", "variables", "httpHeaders"}

	// knownAnnotations are the domains of annotations that controllers write. Anyone can put anything in the others.
	knownAnnotations = []string{
		"capibridge.openshift.io", "cluster.x-k8s.io", "machine.openshift.io", "machineconfiguration.openshift.io", "autoscaling.openshift.io",
		"cluster-autoscaler.kubernetes.io", "deployment.kubernetes.io", "release.openshift.io",
	}
	// carriers hold copies of other annotations.
	carriers = []string{names.NodeAnnotationsAnnotation, names.PoolSettingsAnnotation}
)

// Object redacts any Kubernetes object in place. It goes by the names of fields, at any depth,
// because a providerSpec can hold fields that no type has, and an annotation a whole object.
func Object(object map[string]any) {
	for field, value := range object {
		_, isText := value.(string)
		switch inner, _ := value.(map[string]any); {
		case slices.Contains(bulky, field):
			delete(object, field)
		case slices.Contains(opaque, field), sensitiveField.MatchString(field) && (isText || !reference.MatchString(field)):
			object[field] = Mark
		case field == "annotations" && inner != nil:
			annotations(inner)
		case field == "env":
			environment(value)
		case field == "args" || field == "command":
			object[field] = arguments(value)
		default:
			object[field] = anyValue(value)
		}
	}
}

func anyValue(value any) any {
	switch typed := value.(type) {
	case map[string]any:
		Object(typed)
	case []any:
		for i := range typed {
			typed[i] = anyValue(typed[i])
		}
	case string:
		var inner map[string]any
		if json.Unmarshal([]byte(typed), &inner) != nil || inner == nil {
			return Text(typed)
		}
		if _, isUserData := inner["ignition"]; isUserData {
			return Mark
		}
		Object(inner)
		data, _ := json.Marshal(inner) // It has just been decoded.
		return string(data)
	}
	return value
}

func annotations(all map[string]any) {
	for key, value := range all {
		domain, _, _ := strings.Cut(key, "/")
		known := slices.ContainsFunc(knownAnnotations, func(d string) bool { return domain == d || strings.HasSuffix(domain, "."+d) })
		if known && !slices.Contains(carriers, key) && !sensitiveField.MatchString(key) {
			all[key] = anyValue(value)
		} else {
			all[key] = Mark
		}
	}
}

// environment keeps the names, which show whether a proxy is set.
func environment(value any) {
	variables, _ := value.([]any)
	for _, item := range variables {
		if variable, _ := item.(map[string]any); variable["value"] != nil {
			variable["value"] = Mark
		}
	}
}

// arguments also takes out a flag's value where that is the next argument.
func arguments(value any) any {
	words, _ := value.([]any)
	for i := len(words) - 1; i > 0; i-- {
		if flag, _ := words[i-1].(string); strings.HasPrefix(flag, "-") && sensitiveField.MatchString(flag) {
			words[i] = Mark
		}
	}
	return anyValue(value)
}
