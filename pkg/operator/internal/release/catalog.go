package release

import (
	olmv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// catalogBlob is one document of a file-based catalog.
type catalogBlob struct {
	Schema         string                     `json:"schema"`
	Name           string                     `json:"name"`
	Package        string                     `json:"package,omitempty"`
	Description    string                     `json:"description,omitempty"`
	DefaultChannel string                     `json:"defaultChannel,omitempty"`
	Entries        []channelEntry             `json:"entries,omitempty"`
	Image          string                     `json:"image,omitempty"`
	Properties     []bundleProperty           `json:"properties,omitempty"`
	RelatedImages  []olmv1alpha1.RelatedImage `json:"relatedImages,omitempty"`
}

type channelEntry struct {
	Name      string `json:"name"`
	SkipRange string `json:"skipRange"`
}

type bundleProperty struct {
	Type  string        `json:"type"`
	Value propertyValue `json:"value"`
}

// propertyValue has the fields of olm.package, olm.gvk and olm.csv.metadata.
type propertyValue struct {
	PackageName string `json:"packageName,omitempty"`
	Group       string `json:"group,omitempty"`
	Kind        string `json:"kind,omitempty"`
	Version     string `json:"version,omitempty"`

	Annotations     map[string]string                     `json:"annotations,omitempty"`
	Labels          map[string]string                     `json:"labels,omitempty"`
	CRDDescriptions olmv1alpha1.CustomResourceDefinitions `json:"crdDescriptions,omitzero"`
	Description     string                                `json:"description,omitempty"`
	DisplayName     string                                `json:"displayName,omitempty"`
	InstallModes    []olmv1alpha1.InstallMode             `json:"installModes,omitempty"`
	MinKubeVersion  string                                `json:"minKubeVersion,omitempty"`
	Provider        olmv1alpha1.AppLink                   `json:"provider,omitzero"`
}

const catalogDockerfile = header + `# OPM_IMAGE is an image with /bin/opm, such as the operator registry of your OpenShift release.
ARG OPM_IMAGE
FROM ${OPM_IMAGE}
COPY capibridge /configs/capibridge
RUN ["/bin/opm", "serve", "/configs", "--cache-dir=/tmp/cache", "--cache-only"]
LABEL operators.operatorframework.io.index.configs.v1=/configs
ENTRYPOINT ["/bin/opm"]
CMD ["serve", "/configs", "--cache-dir=/tmp/cache"]
`

func catalog(o BundleOptions, csv *olmv1alpha1.ClusterServiceVersion) Files {
	spec := csv.Spec
	return Files{
		"catalog/Dockerfile": []byte(catalogDockerfile),
		"catalog/" + packageName + "/catalog.yaml": toYAML(
			catalogBlob{Schema: "olm.package", Name: packageName, Description: summary, DefaultChannel: channel},
			catalogBlob{Schema: "olm.channel", Name: channel, Package: packageName, Entries: []channelEntry{{o.name(), o.skipRange()}}},
			catalogBlob{
				Schema: "olm.bundle", Name: o.name(), Package: packageName, Image: o.BundleImage,
				RelatedImages: append([]olmv1alpha1.RelatedImage{{Name: "bundle", Image: o.BundleImage}}, spec.RelatedImages...),
				Properties: []bundleProperty{
					{"olm.package", propertyValue{PackageName: packageName, Version: o.Version.String()}},
					{"olm.gvk", propertyValue{Group: bridgev1.GroupVersion.Group, Version: bridgev1.GroupVersion.Version, Kind: "CAPIBridge"}},
					{"olm.csv.metadata", propertyValue{
						Annotations: csv.Annotations, Labels: csv.Labels, CRDDescriptions: spec.CustomResourceDefinitions, Description: spec.Description,
						DisplayName: spec.DisplayName, InstallModes: spec.InstallModes, MinKubeVersion: spec.MinKubeVersion, Provider: spec.Provider,
					}},
				},
			},
		),
	}
}
