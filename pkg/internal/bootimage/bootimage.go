// Package bootimage reads which RHCOS image an OpenShift release has for Nutanix.
package bootimage

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ConfigMap holds the release's CoreOS stream metadata. The cluster-version operator writes it.
var ConfigMap = types.NamespacedName{Namespace: "openshift-machine-config-operator", Name: "coreos-bootimages"}

const (
	// VersionKey has the OpenShift version that the ConfigMap came with.
	VersionKey = "releaseVersion"
	// StreamLabel is how OpenShift marks a MachineSet with its line of RHCOS, such as rhel-10.
	StreamLabel = "machineconfiguration.openshift.io/osstream"
	// firstStream is the only one that a release without the key streams has.
	firstStream = "rhel-9"
)

// Image is a disk image that Prism Central can download.
type Image struct {
	// Release is the version of RHCOS.
	Release string
	URL     string
	// SHA256 is the digest of the file as it is served, or empty.
	SHA256 string
}

// stream is the part of CoreOS stream metadata that leads to a disk image.
type stream struct {
	Architectures map[string]struct {
		Artifacts map[string]struct {
			Release string `json:"release"`
			Formats map[string]struct {
				Disk struct {
					Location string `json:"location"`
					// SHA256 is of the file at Location. Only a compressed file has uncompressed-sha256
					// too, which the installer puts in its URLs, and which is not of what Prism fetches.
					SHA256 string `json:"sha256"`
				} `json:"disk"`
			} `json:"formats"`
		} `json:"artifacts"`
	} `json:"architectures"`
}

// Read returns the image of the named stream, or of the default one for "".
func Read(images *corev1.ConfigMap, name string) (Image, error) {
	key, text := "stream", []byte(images.Data["stream"])
	fail := func(err error) (Image, error) {
		return Image{}, fmt.Errorf("configmap %s, key %s: %w", ConfigMap, key, err)
	}
	if name != "" {
		var streams map[string]json.RawMessage
		if all := images.Data["streams"]; all != "" {
			if err := json.Unmarshal([]byte(all), &streams); err != nil {
				key = "streams"
				return fail(err)
			}
		}
		if streams[name] != nil || name != firstStream {
			if key, text = "streams", streams[name]; text == nil {
				return fail(fmt.Errorf("it has no stream %q", name))
			}
		}
	}
	var metadata stream
	if err := json.Unmarshal(text, &metadata); err != nil {
		return fail(err)
	}
	// OpenShift runs on Nutanix on x86-64 only.
	nutanix := metadata.Architectures["x86_64"].Artifacts["nutanix"]
	disk := nutanix.Formats["qcow2"].Disk
	switch {
	case disk.Location == "":
		return fail(errors.New("it has no x86_64 qcow2 image for Nutanix"))
	case disk.SHA256 != "" && !IsSHA256(disk.SHA256):
		return fail(errors.New("the sha256 of its image for Nutanix is not 64 hexadecimal digits"))
	}
	return Image{Release: nutanix.Release, URL: disk.Location, SHA256: strings.ToLower(disk.SHA256)}, nil
}

var sha256Digest = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

// IsSHA256 says whether text is such a digest, in hexadecimal.
func IsSHA256(text string) bool { return sha256Digest.MatchString(text) }
