package nutanixmachine

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/provider/internal/controller/downloadlog"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

func (s *scope) downloads() downloadlog.Log {
	return downloadlog.Log{Client: s.Client, Live: clusterReader{s.Live}, NutanixCluster: client.ObjectKeyFromObject(s.nutanixCluster)}
}

// clusterReader has a failed read of the NutanixCluster shown on the machine.
type clusterReader struct{ client.Reader }

func (r clusterReader) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	if err := r.Reader.Get(ctx, key, o, options...); err != nil {
		return readFailed("the NutanixCluster", err)
	}
	return nil
}

// LoadDownload implements vm.Host.
func (s *scope) LoadDownload(ctx context.Context, id string) (*account.Download, error) {
	return s.downloads().LoadDownload(ctx, id)
}

// SaveDownload implements vm.Host.
func (s *scope) SaveDownload(ctx context.Context, id string, d *account.Download) error {
	return s.downloads().SaveDownload(ctx, id, d)
}
