package nutanixmachine

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// Downloads are recorded on the NutanixCluster, which outlives the machine that happened to start one.

func (s *scope) liveNutanixCluster(ctx context.Context) (*infrav1.NutanixCluster, error) {
	live := &infrav1.NutanixCluster{}
	if err := s.Live.Get(ctx, client.ObjectKeyFromObject(s.nutanixCluster), live); err != nil {
		return nil, readFailed("the NutanixCluster", err)
	}
	return live, nil
}

// LoadDownload implements vm.Host.
func (s *scope) LoadDownload(ctx context.Context, id string) (*account.Download, error) {
	live, err := s.liveNutanixCluster(ctx)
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

// SaveDownload implements vm.Host.
func (s *scope) SaveDownload(ctx context.Context, id string, d *account.Download) error {
	live, err := s.liveNutanixCluster(ctx)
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
	return s.Client.Patch(ctx, next, client.MergeFrom(live))
}
