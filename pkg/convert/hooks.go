package convert

import (
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/pkg/internal/hashname"
)

const (
	preDrainPrefix     = clusterv1.PreDrainDeleteHookAnnotationPrefix
	preTerminatePrefix = clusterv1.PreTerminateDeleteHookAnnotationPrefix
)

// HookAnnotations returns the Cluster API annotations that hold a deletion as
// the hooks do. Each value is the hook's owner. A name that cannot be part of a
// key, because it is long or has a slash, is rewritten and given a hash.
func HookAnnotations(hooks mapiv1beta1.LifecycleHooks) map[string]string {
	out := map[string]string{}
	for _, hook := range hooks.PreDrain {
		out[preDrainPrefix+"/"+hookKey(hook.Name)] = hook.Owner
	}
	for _, hook := range hooks.PreTerminate {
		out[preTerminatePrefix+"/"+hookKey(hook.Name)] = hook.Owner
	}
	return out
}

func hookKey(name string) string {
	if name != "" && len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	return hashname.Append(notInKey.ReplaceAllString(name, "-"), name)
}

// rewrittenHooks maps each key that hookKey rewrote to the hook's name.
func rewrittenHooks(hooks mapiv1beta1.LifecycleHooks) map[string]string {
	out := map[string]string{}
	for _, hook := range slices.Concat(hooks.PreDrain, hooks.PreTerminate) {
		if key := hookKey(hook.Name); key != hook.Name {
			out[key] = hook.Name
		}
	}
	return out
}

func toHooks(annotations, rewritten map[string]string) mapiv1beta1.LifecycleHooks {
	var out mapiv1beta1.LifecycleHooks
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		prefix, name, _ := strings.Cut(key, "/")
		if original, ok := rewritten[name]; ok {
			name = original
		}
		// The Machine API wants three characters in each; Cluster API wants none.
		hook := mapiv1beta1.LifecycleHook{Name: atLeastThree(name, "hook"), Owner: atLeastThree(annotations[key], "unknown")}
		switch prefix {
		case preDrainPrefix:
			out.PreDrain = append(out.PreDrain, hook)
		case preTerminatePrefix:
			out.PreTerminate = append(out.PreTerminate, hook)
		}
	}
	return out
}

func atLeastThree(s, filler string) string {
	if len(s) >= 3 {
		return s
	}
	return strings.TrimSuffix(filler+"-"+s, "-")
}
