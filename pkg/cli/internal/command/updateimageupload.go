package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// abandonedSeconds is how long a finished request, and its Secret, outlast a run that did not stay for the answer.
const abandonedSeconds = 600

type uploadedImage struct {
	Name    string `json:"name"`
	UUID    string `json:"uuid"`
	SHA256  string `json:"sha256"`
	Release string `json:"release,omitempty"`
}

// upload asks once for each image, project and account, so that every set is known to see its image.
func (u *updateImage) upload(ctx context.Context) error {
	var done []*imageTask
	for _, t := range u.open() {
		if t.current && !u.uploadOnly || slices.ContainsFunc(done, func(other *imageTask) bool { return other.Image == t.Image && sameView(other.set, t.set) }) {
			continue
		}
		if err := u.uploadFor(ctx, t); err != nil {
			err = fmt.Errorf("no set was changed: image %s: %w", t.Image, err)
			t.fail(err)
			return err
		}
		done = append(done, t)
	}
	return nil
}

func (u *updateImage) uploadFor(ctx context.Context, t *imageTask) error {
	request, err := u.newRequest(ctx, t)
	if err != nil {
		return err
	}
	// A real run tries first too, so that it leaves no request whose Secret it may not make.
	if u.dryRun != dryRunClient {
		if err := sendImageRequest(ctx, client.NewDryRunClient(u.client), request, t.image.URL); err != nil {
			return explainRefusedUpload(err)
		}
	}
	title := "image " + t.Image
	if t.image.Release != "" {
		title += " (RHCOS " + t.image.Release + ")"
	}
	if u.dryRun.on() {
		u.didf("%s: uploaded with the SHA-256 %s, unless Prism has it", title, t.image.SHA256)
		return nil
	}

	err = u.awaitImage(ctx, request, t.image.URL)
	if errors.Is(err, errTimedOut) || errors.Is(err, errInterrupted) {
		return fmt.Errorf("%w; the upload goes on, and the same command picks it up", err)
	} else if err != nil {
		return err
	}
	// If this fails, the provider deletes the request later.
	_ = u.client.Delete(ctx, request)
	status := request.Status
	if status.Phase == infrav1.NutanixImageFailed {
		if status.Reason == infrav1.DownloadFailedReason {
			status.Message += "\n  " + u.source.downloadHint()
		}
		return coded(outcomeFailed, status.Reason, errors.New(status.Message))
	}
	if uploaded := (uploadedImage{t.Image, status.UUID, t.image.SHA256, t.image.Release}); !slices.Contains(u.report.Images, uploaded) {
		u.report.Images = append(u.report.Images, uploaded)
		u.sayf("%s is in Prism, with the UUID %s", title, status.UUID)
	}
	return nil
}

func (s *imageSource) downloadHint() string {
	switch {
	case s.url == "":
		return "If Prism Central cannot reach the release's address, copy the image to a server that it can, and give --url."
	case s.sha256 == "":
		return "The checksum is that of the release's image. For any other, give --sha256."
	}
	return "Check that Prism Central can reach the URL, and that the file has this checksum."
}

// newRequest gives each run a request of its own. The provider makes them share a download.
func (u *updateImage) newRequest(ctx context.Context, t *imageTask) (*infrav1.NutanixImage, error) {
	components, err := fleet.ReadComponents(ctx, u.client, u.clock.Now)
	if err != nil {
		return nil, err
	}
	for _, outage := range components.Operands {
		if outage.Reason() == "ProviderNotRunning" && outage.Kind != fleet.Restarting {
			return nil, refusal(outage.Reason(), errors.New(outage.Summary()))
		}
	}
	cluster := &clusterv1.Cluster{}
	if err := u.client.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: u.images.Cluster()}, cluster); fleet.Absent(err) {
		return nil, refusal(reasonNotInstalled, fmt.Errorf("there is no Cluster %s yet; %s", u.images.Cluster(), checkOperator))
	} else if err != nil {
		return nil, err
	}
	request := &infrav1.NutanixImage{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: names.MachineNamespace, Name: "update-image-" + rand.String(8),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind, Name: cluster.Name, UID: cluster.UID}},
		},
		Spec: infrav1.NutanixImageSpec{
			ClusterName: cluster.Name, Name: t.Image, SHA256: t.image.SHA256, Project: t.set.Project, CredentialsSecret: t.set.CredentialsSecret,
			TTLSecondsAfterFinished: new(int32(abandonedSeconds)),
		},
	}
	// Every reader sees the request, and a token can be anywhere in a user's URL.
	if u.source.url != "" {
		request.Spec.URLSecret = &infrav1.LocalReference{Name: request.Name}
	} else {
		request.Spec.URL = t.image.URL
	}
	return request, nil
}

// sendImageRequest creates the request, unless it has been, and then the Secret that it owns.
func sendImageRequest(ctx context.Context, c client.Client, request *infrav1.NutanixImage, address string) error {
	created := request.DeepCopy()
	err := c.Create(ctx, created)
	if apierrors.IsAlreadyExists(err) {
		err = c.Get(ctx, client.ObjectKeyFromObject(request), created)
	}
	if err != nil || request.Spec.URLSecret == nil {
		return err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: request.Namespace, Name: request.Spec.URLSecret.Name,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: infrav1.GroupVersion.String(), Kind: infrav1.NutanixImageKind, Name: created.Name, UID: created.UID}},
		},
		Data: map[string][]byte{infrav1.NutanixImageURLKey: []byte(address)},
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, secret))
}

func explainRefusedUpload(err error) error {
	switch {
	case meta.IsNoMatchError(err):
		return refusal(reasonNotInstalled, errors.New("the cluster's capibridge is too old to upload images; upgrade it first"))
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w\n  An upload needs the rights to create NutanixImages and, for a URL of your own, Secrets. Neither capibridge-reader nor "+
			"capibridge-machine-admin has them: ask a cluster administrator, or use --dry-run=client to see what would change", err)
	}
	return err
}

// awaitImage sends the request, and returns once that has a final status.
func (u *updateImage) awaitImage(ctx context.Context, request *infrav1.NutanixImage, address string) error {
	w := waiter{
		app: u.app, subject: "image " + request.Spec.Name, timeout: u.timeout, deadline: deadlineAfter(u.timeout),
		pace: 2, outages: &outageWatch{app: u.app, client: u.client},
	}
	sent := false
	return w.until(ctx, func() (string, error) {
		if !sent {
			if err := sendImageRequest(ctx, u.client, request, address); err != nil {
				return retryUnlessRefused(err)
			}
			sent = true
		}
		var now infrav1.NutanixImage
		if err := u.client.Get(ctx, client.ObjectKeyFromObject(request), &now); apierrors.IsNotFound(err) {
			return "", coded(outcomeFailed, reasonDeleted, fmt.Errorf("its request, nutaniximage/%s, has been deleted; run this again", request.Name))
		} else if err != nil {
			return retryUnlessDenied(err)
		}
		if request.Status = now.Status; now.Status.FinishedAt != nil {
			return "", nil
		}
		return cmp.Or(now.Status.Message, "the provider has not answered yet"), nil
	})
}
