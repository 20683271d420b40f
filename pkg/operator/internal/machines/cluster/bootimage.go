package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

var bootImages = client.ObjectKey{Namespace: "openshift-machine-config-operator", Name: "coreos-bootimages"}

// bootImageURL says where Prism can download RHCOS, or nothing if the cluster does not say.
func (r *reconciler) bootImageURL(ctx context.Context, config *bridgev1.CAPIBridge) (string, error) {
	if url := config.Spec.BootImage.URL; url != "" {
		return url, nil
	}
	images := &corev1.ConfigMap{}
	if err := r.reader.Get(ctx, bootImages, images); err != nil {
		return "", client.IgnoreNotFound(err)
	}
	url, err := nutanixImage(images.Data["stream"])
	if err != nil {
		return "", fmt.Errorf("configmap %s, key stream: %w", bootImages, err)
	}
	return url, nil
}

// nutanixImage reads CoreOS stream metadata. OpenShift runs on Nutanix on x86-64 only.
func nutanixImage(stream string) (string, error) {
	type format struct {
		Disk struct {
			Location string `json:"location"`
		} `json:"disk"`
	}
	type artifact struct {
		Formats map[string]format `json:"formats"`
	}
	var metadata struct {
		Architectures map[string]struct {
			Artifacts map[string]artifact `json:"artifacts"`
		} `json:"architectures"`
	}
	if err := json.Unmarshal([]byte(stream), &metadata); err != nil {
		return "", err
	}
	if url := metadata.Architectures["x86_64"].Artifacts["nutanix"].Formats["qcow2"].Disk.Location; url != "" {
		return url, nil
	}
	return "", errors.New("it has no x86_64 qcow2 image for Nutanix")
}
