// Package downloadlog records Prism Central's image downloads on the
// NutanixCluster, which outlives whatever happened to start one.
package downloadlog

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// Log is the account.DownloadLog of one NutanixCluster.
type Log struct {
	Client client.Writer
	// Live must bypass the cache.
	Live           client.Reader
	NutanixCluster client.ObjectKey
}

func (l Log) read(ctx context.Context) (*infrav1.NutanixCluster, error) {
	live := &infrav1.NutanixCluster{}
	if err := l.Live.Get(ctx, l.NutanixCluster, live); err != nil {
		return nil, fmt.Errorf("reading the NutanixCluster: %w", err)
	}
	return live, nil
}

// LoadDownload implements account.DownloadLog.
func (l Log) LoadDownload(ctx context.Context, id string) (*account.Download, error) {
	live, err := l.read(ctx)
	key := infrav1.DownloadAnnotationPrefix + id
	if err != nil || !metav1.HasAnnotation(live.ObjectMeta, key) {
		return nil, err
	}
	d := &account.Download{}
	if json.Unmarshal([]byte(live.Annotations[key]), d) != nil || d.Token == "" {
		return nil, vm.Invalid("annotation "+key+" of NutanixCluster "+live.Name, "it cannot be read; remove it")
	}
	return d, nil
}

// SaveDownload implements account.DownloadLog.
func (l Log) SaveDownload(ctx context.Context, id string, d *account.Download) error {
	live, err := l.read(ctx)
	if err != nil {
		return err
	}
	next, key := live.DeepCopy(), infrav1.DownloadAnnotationPrefix+id
	delete(next.Annotations, key)
	if d != nil {
		text, err := json.Marshal(d)
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, key, string(text))
	}
	return l.Client.Patch(ctx, next, client.MergeFrom(live))
}
