package core

import (
	"context"

	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/internal/sharedread"
)

// attachmentSharer lets the Machines of one scale-down share their lists of VolumeAttachments. Upstream lists all of a cluster's for each.
type attachmentSharer struct {
	clustercache.ClusterCache
	pages sharedread.Of[attachmentPage, *storagev1.VolumeAttachmentList]
}

type attachmentPage struct {
	cluster client.ObjectKey
	token   string
}

func (s *attachmentSharer) GetClient(ctx context.Context, cluster client.ObjectKey) (client.Client, error) {
	c, err := s.ClusterCache.GetClient(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return attachmentClient{c, s, cluster}, nil
}

type attachmentClient struct {
	client.Client
	sharer  *attachmentSharer
	cluster client.ObjectKey
}

func (c attachmentClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	attachments, ok := list.(*storagev1.VolumeAttachmentList)
	given := (&client.ListOptions{}).ApplyOptions(options)
	if !ok || given.LabelSelector != nil || given.FieldSelector != nil {
		return c.Client.List(ctx, list, options...)
	}
	page, err := c.sharer.pages.Read(attachmentPage{c.cluster, given.Continue}, func() (*storagev1.VolumeAttachmentList, error) {
		read := &storagev1.VolumeAttachmentList{}
		return read, c.Client.List(ctx, read, options...)
	})
	if err == nil {
		page.DeepCopyInto(attachments)
	}
	return err
}
