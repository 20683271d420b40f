package release

import (
	"strings"

	kustomize "sigs.k8s.io/kustomize/api/types"

	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

// plain returns a kustomization, whose images field sets the operands' image too.
func plain() Files {
	const dir, imageFields = "config/install/", "kustomizeconfig.yaml"
	name, tag, _ := strings.Cut(packaging.DefaultImage, ":")
	k := kustomize.Kustomization{
		TypeMeta:       kustomize.TypeMeta{APIVersion: kustomize.KustomizationVersion, Kind: kustomize.KustomizationKind},
		Configurations: []string{imageFields},
		Images:         []kustomize.Image{{Name: name, NewName: name, NewTag: tag}},
	}
	files := Files{}
	for _, m := range manifests(operator(packaging.DefaultImage)) {
		k.Resources = append(k.Resources, m.name+".yaml")
		files[dir+m.name+".yaml"] = objectYAML(m.object)
	}
	files[dir+"kustomization.yaml"] = toYAML(k)
	files[dir+imageFields] = []byte(header + "images:\n- kind: Deployment\n  path: spec/template/spec/containers[]/env[]/value\n")
	return files
}
