package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
)

// The reason codes that only update-image has. A failed upload has the provider's.
const (
	reasonNoReleaseImage = "NoReleaseImage"
	reasonUploadOnly     = "UploadOnly"
	reasonEdited         = "Edited"
)

// imageResult is what became of one set or pool.
type imageResult struct {
	setResult
	// Image is the one that it is to have.
	Image         string `json:"image,omitempty"`
	PreviousImage string `json:"previousImage,omitempty"`
	// Changed is true if this run has pointed it at the image, even if its rollout then failed.
	Changed bool `json:"changed"`
	// ReplacesMachines says why its machines are replaced, if they are.
	ReplacesMachines string `json:"replacesMachines,omitempty"`
}

type imageTask struct {
	imageResult
	subject *fleet.Subject
	// set is as it was before the upload.
	set   *fleet.BootSet
	image bootimage.Image
	// current means that it had the image already, and rolls that --rollout applies to it.
	current, rolls bool
}

func (t *imageTask) String() string {
	if t.Kind == fleet.DeploymentKind {
		return t.subject.PoolTitle()
	}
	return t.subject.String()
}

func (t *imageTask) end(err error) error {
	t.fail(err)
	return fmt.Errorf("%s: %w", t, err)
}

// open returns the tasks that have no result yet.
func (u *updateImage) open() []*imageTask {
	return slices.DeleteFunc(slices.Clone(u.tasks), func(t *imageTask) bool { return t.Result != "" })
}

func (u *updateImage) warn(t *imageTask, text string) {
	if !slices.Contains(t.Warnings, text) {
		t.Warnings = append(t.Warnings, text)
		u.notef("warning: %s: %s", t, text)
	}
}

// choose finds the sets, and the image for each.
func (u *updateImage) choose(ctx context.Context) (err error) {
	if u.client, err = u.connect(); err != nil {
		return err
	}
	if err := u.requireOperator(ctx, u.client); err != nil {
		return err
	}
	f, err := fleet.Read(ctx, u.client)
	if err != nil {
		return err
	}
	if u.images, err = fleet.ReadBootImages(ctx, u.client, f); err != nil {
		return err
	}
	switch {
	case !f.Installed:
		return refusal(reasonNotInstalled, errors.New(fleet.NotInstalled+"; "+checkOperator))
	case u.images.Cluster() == "":
		return refusal(reasonUnsupported, errors.New("cannot read the cluster's name from infrastructure/cluster; the role capibridge-reader allows that"))
	}
	subjects, err := u.selected.choose("set or pool", f.SetsAndPools(), f.RolloutMembers)
	if err != nil {
		return err
	}
	var refused []error
	for _, s := range subjects {
		t := &imageTask{subject: s}
		if t.Kind, t.Name = s.Kind, s.Name; s.IsPool() && s.Deployment != nil {
			t.Kind, t.Name = fleet.DeploymentKind, s.Deployment.Name
		}
		u.tasks = append(u.tasks, t)
		if err := u.admit(f, t); err != nil {
			refused = append(refused, t.end(err))
		}
	}
	if len(refused) > 0 {
		return errors.Join(refused...)
	}
	for _, t := range u.open() {
		if t.image, err = u.source.imageFor(u.images, t.set); err != nil {
			t.fail(err)
			return err
		}
		if t.Image, t.current = u.images.Name(t.image), u.images.Has(t.set, t.image); t.current {
			t.Image = t.set.Image
		}
	}
	if len(u.open()) == 0 {
		u.sayf("no set or pool boots RHCOS on Nutanix")
	}
	return nil
}

// admit refuses a named set that the command is not meant for, and skips one that --all or a selector has brought in.
func (u *updateImage) admit(f *fleet.Fleet, t *imageTask) error {
	s, named := t.subject, len(u.selected.named) > 0
	var exempt string
	switch t.set, exempt = u.images.Set(s); {
	case s.Stranded() && named:
		return refusal(reasonSetMissing, errors.New(s.StrandedMessage()))
	case s.Object == nil && s.Deployment == nil && named:
		if f.Find(bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: s.Name}).Object != nil {
			return refusal(reasonUnsupported, errors.New("that is a Machine, which keeps the image that it was made from; name a set or a pool"))
		}
		return refusal(reasonNotFound, fmt.Errorf("there is no such set or pool in %s; 'oc capi status' lists them", names.MachineNamespace))
	case exempt != "" && named:
		return refusal(reasonUnsupported, fmt.Errorf("is left alone, since %s", exempt))
	case exempt != "":
		t.Result, t.Reason, t.Message = outcomeSkipped, reasonUnsupported, exempt
		u.notef("note: skipped %s, since %s", t, exempt)
	case u.rollout:
		err := rolloutRefusal(s)
		if t.rolls = err == nil; named || t.rolls {
			return err
		}
		u.warn(t, "its machines are not replaced: "+err.Error())
	}
	return nil
}

// check says which sets will lose their machines, and has the API server judge each edit before a long upload.
func (u *updateImage) check(ctx context.Context) error {
	if u.uploadOnly {
		return nil
	}
	var refused []error
	for _, t := range u.open() {
		edit, err := u.plan(ctx, t)
		if err == nil && edit != nil && u.dryRun != dryRunClient {
			// Every set's status is written all the time, so a conflict says nothing about the edit.
			if err = writeImageEdit(ctx, client.NewDryRunClient(u.client), edit); apierrors.IsConflict(err) {
				err = nil
			}
		}
		if err != nil {
			refused = append(refused, t.end(err))
		}
	}
	return errors.Join(refused...)
}

// plan reads a set afresh, and says what its edit will bring about. It returns nil if the set has the image.
func (u *updateImage) plan(ctx context.Context, t *imageTask) (*fleet.ImageEdit, error) {
	v, err := u.images.Refresh(ctx, u.client, t.subject)
	if err != nil {
		return nil, err
	}
	set, exempt := u.images.Set(t.subject)
	switch {
	case v.Object != nil && (v.Standalone() || v.Phase() == bridgev1.PhaseDetaching):
		return nil, refusal(reasonInProgress, errors.New("it is being attached or detached, so an edit could be lost; run this again afterwards"))
	case exempt != "":
		return nil, refusal(reasonEdited, fmt.Errorf("is left alone, since now %s", exempt))
	case u.images.Has(set, t.image):
		u.announce(t, "")
		return nil, nil
	case t.current || set.Image != t.set.Image || !sameView(set, t.set):
		return nil, refusal(reasonEdited, errors.New("its image, project or credentials have just been changed; run this again"))
	}
	edit, err := u.images.Edit(set, t.Image)
	if err != nil {
		return nil, refusal(reasonBlocked, err)
	}
	t.PreviousImage = set.Image
	u.announce(t, fleet.ReplacedAfterAnEdit(v))
	if by := fleet.RevertedBy(edit.Before, edit.After); by != "" {
		u.warn(t, fmt.Sprintf("%s will put the old image back; name the image %s there too", by, t.Image))
	}
	if fault := v.ConversionFailure(); fault != "" && v.Phase() != bridgev1.PhaseMachineAPI {
		u.warn(t, "its new machines keep the old image until the MachineSet converts again: "+fault)
	}
	return &edit, nil
}

// sameView says whether two sets are sure to see the same images in Prism.
func sameView(a, b *fleet.BootSet) bool {
	return equality.Semantic.DeepEqual(a.Project, b.Project) && equality.Semantic.DeepEqual(a.CredentialsSecret, b.CredentialsSecret)
}

// announce says once that a set's machines will be replaced, if there is a reason or --rollout is one.
func (u *updateImage) announce(t *imageTask, why string) {
	what := "its machines"
	if t.rolls {
		why = "you gave --rollout"
	}
	if t.current {
		what = "any of its machines that is out of date"
	}
	if why == "" || t.ReplacesMachines != "" {
		return
	}
	t.ReplacesMachines = why
	say := u.resultf
	if u.format.Structured() {
		say = u.notef
	}
	say("%s: this replaces %s, since %s", t, what, why)
}

// point writes the edit, again if it lost to another's or had no reply.
func (u *updateImage) point(ctx context.Context, t *imageTask) error {
	w := waiter{app: u.app, subject: t.String(), timeout: requestTimeout, deadline: deadlineAfter(requestTimeout)}
	if !u.dryRun.on() && !t.current {
		if err := w.until(ctx, func() (string, error) {
			edit, err := u.plan(ctx, t)
			if edit != nil {
				err = writeImageEdit(ctx, u.client, edit)
			}
			return retryUnlessRefused(err)
		}); err != nil {
			return err
		}
	}
	if t.current {
		t.Result, t.Reason = outcomeUnchanged, reasonAlreadyDone
		u.sayf("%s already has the image %s", t, t.Image)
		return nil
	}
	t.Result, t.Reason, t.Changed = outcomeDone, reasonAsExpected, !u.dryRun.on()
	u.didf("%s: image changed from %s to %s", t, t.set.Image, t.Image)
	return nil
}

func writeImageEdit(ctx context.Context, c client.Writer, edit *fleet.ImageEdit) error {
	if edit.Template != nil {
		if err := client.IgnoreAlreadyExists(c.Create(ctx, edit.Template)); err != nil {
			return err
		}
	}
	return c.Patch(ctx, edit.After, client.MergeFromWithOptions(edit.Before, client.MergeFromWithOptimisticLock{}))
}

// retryUnlessRefused is retryUnlessDenied for a write, which can be wrong too.
func retryUnlessRefused(err error) (waiting string, _ error) {
	if result, _ := classify(err); result != outcomeFailed || apierrors.IsBadRequest(err) {
		return "", err
	}
	if apierrors.IsConflict(err) {
		return "it has just changed; looking again", nil
	}
	return retryUnlessDenied(err)
}
