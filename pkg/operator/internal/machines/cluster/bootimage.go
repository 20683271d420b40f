package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
)

// bootImage says where Prism can download RHCOS, or nothing if the cluster does not say.
func (r *reconciler) bootImage(ctx context.Context, config *bridgev1.CAPIBridge) (bootimage.Image, error) {
	// A mirror may hold another release's image, so the release's checksum is not for it.
	if url := config.Spec.BootImage.URL; url != "" {
		return bootimage.Image{URL: url}, nil
	}
	images := &corev1.ConfigMap{}
	if err := r.reader.Get(ctx, bootimage.ConfigMap, images); err != nil {
		return bootimage.Image{}, client.IgnoreNotFound(err)
	}
	return bootimage.Read(images, "")
}
