package installer

import (
	"cmp"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/internal/decode"
)

var oldestRelease = version.MajorMinor(4, 20)

// previewsWorkFrom is the first release whose preview feature sets leave room for our Cluster API.
// 4.20 brings CRDs of its own, and 4.21 a webhook that refuses every Cluster on Nutanix.
var previewsWorkFrom = version.MajorMinor(4, 22)

var previewFeatureSets = []configv1.FeatureSet{configv1.TechPreviewNoUpgrade, configv1.DevPreviewNoUpgrade, configv1.CustomNoUpgrade}

// releaseEvidence is the part of a FeatureGate or a ClusterVersion that says what will be installed.
type releaseEvidence struct {
	Spec struct {
		FeatureSet configv1.FeatureSet `json:"featureSet"`
		Channel    string              `json:"channel"`
	} `json:"spec"`
}

// checkRelease checks that capibridge can run on the OpenShift that is to be installed.
func (p *preparation) checkRelease(config *installConfig) {
	if config.FIPS {
		p.warn("%s: fips: capibridge has no FIPS build, so its connections to Prism do not use validated cryptography", config.source)
	}
	featureSet, source := config.FeatureSet, config.source
	var found *version.Version
	for _, doc := range p.otherManifests() {
		var evidence releaseEvidence
		_, _ = decode.Decoder{}.Decode(doc.JSON, &evidence, nil) // The installer judges these files.
		switch doc.Kind {
		case "FeatureGate":
			featureSet, source = evidence.Spec.FeatureSet, doc.File
		case "ClusterVersion":
			found = cmp.Or(found, versionIn(evidence.Spec.Channel))
		case "ClusterImageSet":
			found = cmp.Or(found, versionIn(doc.Name))
		}
	}
	switch release := cmp.Or(p.OpenShiftVersion, found); {
	case release != nil && !release.AtLeast(oldestRelease):
		p.fail("capibridge needs OpenShift %s or later, and could make no worker on %s", oldestRelease, release)
	case !slices.Contains(previewFeatureSets, featureSet):
	case release == nil:
		p.warn("%s: featureSet: with %s, capibridge needs OpenShift %s or later, and makes no worker on an earlier one; "+
			"give --openshift-version to have that checked", source, featureSet, previewsWorkFrom)
	case !release.AtLeast(previewsWorkFrom):
		p.fail("%s: featureSet: with %s, OpenShift %s has a Cluster API of its own, and capibridge could make no worker; "+
			"install %s or later, or remove the feature set", source, featureSet, release, previewsWorkFrom)
	}
}

// otherManifests returns what can be read of the installer's and the administrator's manifests.
func (p *preparation) otherManifests() []input.Document {
	var paths []string
	for _, folder := range []string{"manifests", installerFolder, "cluster-manifests"} {
		if p.exists(folder) {
			paths = append(paths, p.path(folder))
		}
	}
	docs, _ := new(input.Reader).Read(paths...) // A file that cannot be read is the installer's to refuse.
	return docs
}

// versionIn reads a channel such as stable-4.20, or an image set's name such as openshift-4.20.3. It returns nil for other text.
func versionIn(text string) *version.Version {
	_, number, _ := strings.Cut(text, "-")
	v, err := version.ParseGeneric(number)
	if err != nil {
		return nil
	}
	return v
}
