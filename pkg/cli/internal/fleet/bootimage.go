package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// BootImageState compares the image of a set's new machines with the release's. It goes by the image's name.
type BootImageState string

const (
	// BootImageCurrent is the release's image, as update-image names it.
	BootImageCurrent BootImageState = "Current"
	// BootImageAsInstalled is the installer's image, on a cluster that still runs the release that was installed.
	BootImageAsInstalled BootImageState = "AsInstalled"
	// BootImageBehind is any other image.
	BootImageBehind BootImageState = "Behind"
	// BootImageUnknown means that the release's image cannot be read, or that the cluster is being upgraded.
	BootImageUnknown BootImageState = "Unknown"
)

// BootImageReport is the boot image of one set or pool.
type BootImageReport struct {
	// Image is a name or a UUID in Prism.
	Image string         `json:"image"`
	State BootImageState `json:"state"`
	// Release is the version of RHCOS that the cluster's release has.
	Release string `json:"release,omitempty"`
	// Message says why the state is Unknown.
	Message string `json:"message,omitempty"`
}

// BootImages is what a fleet's sets and pools boot from, and what the release has for them.
type BootImages struct {
	// Infrastructure is nil on a cluster that has none.
	Infrastructure *configv1.Infrastructure

	fleet     *Fleet
	templates infrav1.NutanixMachineTemplateList
	images    corev1.ConfigMap
	version   configv1.ClusterVersion
	// unreadable is why one of the last two is empty.
	unreadable error
}

// ReadBootImages does not fail where the release's image is missing, or the user may not read it.
func ReadBootImages(ctx context.Context, c client.Client, f *Fleet) (b *BootImages, err error) {
	b = &BootImages{fleet: f}
	if b.Infrastructure, err = ReadInfrastructure(ctx, c); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	if err := list(ctx, c, "NutanixMachineTemplates", &b.templates); err != nil {
		return nil, err
	}
	// The version comes last, so that an upgrade which has changed the ConfigMap shows in it.
	if err = c.Get(ctx, bootimage.ConfigMap, &b.images); err == nil {
		err = c.Get(ctx, client.ObjectKey{Name: "version"}, &b.version)
	}
	if err != nil {
		if b.unreadable = fmt.Errorf("reading which boot image the release has: %w", err); !Absent(err) && !apierrors.IsForbidden(err) {
			return nil, b.unreadable
		}
	}
	return b, nil
}

// Cluster is the infrastructure name, or "".
func (b *BootImages) Cluster() string {
	if b.Infrastructure == nil {
		return ""
	}
	return b.Infrastructure.Status.InfrastructureName
}

// UpgradeError says that the ConfigMap may be another release's than the one that the cluster runs.
type UpgradeError string

func (e UpgradeError) Error() string { return string(e) }

// Release returns the running release's image for a set.
func (b *BootImages) Release(set *BootSet) (bootimage.Image, error) {
	if err := cmp.Or(b.unreadable, b.upgrade()); err != nil {
		return bootimage.Image{}, err
	}
	image, err := bootimage.Read(&b.images, set.stream)
	if err == nil && image.SHA256 == "" {
		err = fmt.Errorf("configmap %s has no sha256 for the image for Nutanix", bootimage.ConfigMap)
	}
	return image, err
}

// upgrade matters because the ConfigMap can be replaced before the Nodes' configuration is, and a
// boot image that is newer than the release need not work with it.
func (b *BootImages) upgrade() error {
	status := b.version.Status
	progressing := slices.ContainsFunc(status.Conditions, func(c configv1.ClusterOperatorStatusCondition) bool {
		return c.Type == configv1.OperatorProgressing && c.Status == configv1.ConditionTrue
	})
	if progressing || len(status.History) == 0 || status.History[0].State != configv1.CompletedUpdate {
		return UpgradeError(fmt.Sprintf("the cluster has not finished moving to %s, so configmap %s may not be the running release's", status.Desired.Version, bootimage.ConfigMap))
	}
	if stamped, running := b.images.Data[bootimage.VersionKey], status.History[0].Version; stamped != "" && stamped != running {
		return UpgradeError(fmt.Sprintf("configmap %s is of the release %s, and the cluster runs %s", bootimage.ConfigMap, stamped, running))
	}
	return nil
}

// Name is an image's name in Prism. It ends in a hash of the whole checksum, so one name has one content, wherever it came from.
// A name that a set has for that content already is kept.
func (b *BootImages) Name(image bootimage.Image) string {
	for _, s := range b.fleet.SetsAndPools() {
		if set, _ := b.Set(s); set != nil && b.Has(set, image) {
			return set.Image
		}
	}
	return hashname.Append(workerpool.ImageName(b.Cluster())+"-"+image.Release, image.SHA256)
}

// Has says whether a set names an image that has this content. The image may have been uploaded before its version was known.
func (b *BootImages) Has(set *BootSet, image bootimage.Image) bool {
	return strings.HasPrefix(set.Image, workerpool.ImageName(b.Cluster())+"-") && strings.HasSuffix(set.Image, "-"+hashname.Append("", image.SHA256))
}

// Report returns the boot image of a SetReport's kind and name, or nil if update-image is not for it.
func (b *BootImages) Report(kind, name string) *BootImageReport {
	s := b.fleet.Find(bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: name})
	if kind == bridgev1.SubjectMachine || kind == bridgev1.SubjectMachineSet && s.Object == nil {
		return nil
	}
	set, exempt := b.Set(s)
	if exempt != "" {
		return nil
	}
	release, err := b.Release(set)
	report := &BootImageReport{Image: set.Image, State: BootImageBehind, Release: release.Release}
	switch {
	case err != nil:
		report.State, report.Message = BootImageUnknown, err.Error()
	case b.Has(set, release):
		report.State = BootImageCurrent
	case set.Image == workerpool.ImageName(b.Cluster()) && b.neverUpgraded():
		report.State = BootImageAsInstalled
	}
	return report
}

func (b *BootImages) neverUpgraded() bool {
	history := b.version.Status.History
	return !slices.ContainsFunc(history, func(update configv1.UpdateHistory) bool { return update.Version != history[0].Version })
}

// Advice is a line on those of the reports that are behind, or "".
func (b *BootImages) Advice(reports []SetReport) string {
	var behind []string
	for _, r := range reports {
		if image := b.Report(r.Kind, r.Name); image != nil && image.State == BootImageBehind {
			behind = append(behind, r.Name)
		}
	}
	if len(behind) == 0 {
		return ""
	}
	return fmt.Sprintf("Behind the release's boot image: %s. 'oc capi update-image --all --dry-run' shows what an update would do.", summary.Join(behind, ", "))
}

// SetsAndPools returns every set, even one whose MachineSet is gone, and then every pool.
func (f *Fleet) SetsAndPools() []*Subject {
	out := slices.DeleteFunc(slices.Clone(f.subjects), func(s *Subject) bool { return s.Kind != bridgev1.SubjectMachineSet || s.IsPool() })
	for _, name := range slices.Sorted(maps.Keys(f.deployments)) {
		if s := f.ofDeployment(name); s.IsPool() {
			out = append(out, s)
		}
	}
	return out
}
