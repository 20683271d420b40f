package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/summary"
)

// updateImage is one run of update-image.
type updateImage struct {
	changeRun
	selected            *selection
	source              imageSource
	rollout, uploadOnly bool
	timeout             time.Duration

	client client.Client
	images *fleet.BootImages
	tasks  []*imageTask
	report imageReport
}

// imageReport is the command's JSON or YAML.
type imageReport struct {
	runReport
	Items []imageResult `json:"items"`
	// Images are those that Prism has been seen to have whole.
	Images         []uploadedImage `json:"images,omitempty"`
	PreviousImages []previousImage `json:"previousImages,omitempty"`
}

type previousImage struct {
	Image  string   `json:"image"`
	UsedBy []string `json:"usedBy"`
}

func (a *app) updateImageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update-image SET ... | -l SELECTOR | --all",
		Short: "Have new machines boot from the release's RHCOS image",
		Long: `Have Prism Central download the RHCOS image of the cluster's release, once and with its checksum.
When Prism has it whole, point sets and pools at it. Windows sets and the control plane are left
alone, and no image is deleted.

No machine is replaced, unless you give --rollout or the set has asked for that: by the strategy
RollingUpdate, by a MachineRolloutPolicy, or by a rollout that is under way. Those sets are named first.

Interrupting this command is harmless. Run it again to go on.`,
		Example: `  # See what would change, then update every set and pool
  oc capi update-image --all --dry-run
  oc capi update-image --all

  # On a disconnected cluster, take the release's image from a mirror
  oc capi update-image --all --url http://mirror.example.com/rhcos-nutanix.x86_64.qcow2

  # Update one set, and replace its machines
  oc capi update-image worker --rollout`,
	}
	u := &updateImage{changeRun: changeRun{app: a}, selected: a.selectionFlags(cmd)}
	u.addFlags(cmd)
	u.source.addFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("all").Usage = "Every Nutanix worker MachineSet and every pool, but for those that run Windows"
	flags.BoolVar(&u.rollout, "rollout", false, "Also replace the machines, one set after another")
	flags.BoolVar(&u.uploadOnly, "upload-only", false, "Only see to it that Prism has the image, and print its name")
	flags.DurationVar(&u.timeout, "timeout", time.Hour, "How long to wait for the upload, and for each rollout; 0 is for ever")
	cmd.MarkFlagsMutuallyExclusive("rollout", "upload-only")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return a.complete(cmd, given, prefix, (*fleet.Fleet).SetsAndPools)
	}
	cmd.Args = func(_ *cobra.Command, args []string) error {
		// Any other error would repeat the argument, with its credentials.
		if slices.ContainsFunc(args, func(arg string) bool { return strings.ContainsAny(arg, ":?") }) {
			return errors.New("an argument looks like a URL; give that with --url or --url-file")
		}
		return u.selected.parse(args)
	}
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		if u.timeout < 0 {
			return usagef("--timeout must not be negative")
		}
		return u.finish(u.run(ctx))
	})
	return cmd
}

// run changes no set until every set has passed its checks, and Prism has every image.
func (u *updateImage) run(ctx context.Context) error {
	if err := u.source.read(u.app); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{u.choose, u.check, u.upload, u.update} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// update stops at the first failure, so that an image whose machines do not join reaches one set only.
func (u *updateImage) update(ctx context.Context) error {
	for _, t := range u.open() {
		if u.uploadOnly {
			t.Result, t.Reason = outcomeUnchanged, reasonUploadOnly
			continue
		}
		if err := u.point(ctx, t); err != nil {
			return t.end(err)
		}
		if t.rolls && !u.dryRun.on() {
			if err := u.roll(ctx, t); err != nil {
				return err
			}
		}
	}
	if !u.dryRun.on() {
		u.reportPreviousImages(ctx)
	}
	return nil
}

func (u *updateImage) roll(ctx context.Context, t *imageTask) error {
	rolled, err := u.rollOut(ctx, u.client, t.subject.Name, true, u.timeout)
	t.Rollout, t.Checks, t.Warnings = rolled.Rollout, rolled.Checks, append(t.Warnings, rolled.Warnings...)
	if err != nil {
		err = fmt.Errorf("%s has the new image. As for its rollout: %w", t, err)
		t.fail(err)
	} else if rolled.Result != outcomeUnchanged {
		t.Result, t.Reason, t.Message = rolled.Result, rolled.Reason, rolled.Message
	}
	return err
}

// reportPreviousImages is only advice, so it fails no run.
func (u *updateImage) reportPreviousImages(ctx context.Context) {
	var left []string
	for _, t := range u.tasks {
		if t.Changed && t.PreviousImage != "" && !slices.Contains(left, t.PreviousImage) {
			left = append(left, t.PreviousImage)
		}
	}
	if len(left) == 0 {
		return
	}
	users, err := fleet.ReadImageUsers(ctx, u.client)
	if err != nil {
		u.report.Warnings = append(u.report.Warnings, "cannot tell what still uses the previous images: "+err.Error())
		u.notef("warning: %s", u.report.Warnings[len(u.report.Warnings)-1])
		return
	}
	for _, image := range left {
		u.report.PreviousImages = append(u.report.PreviousImages, previousImage{image, append([]string{}, users[image]...)})
		if len(users[image]) > 0 {
			u.sayf("image %s stays in Prism, and is still used by %s", image, summary.Join(users[image], ", "))
		} else {
			u.sayf("image %s stays in Prism, but no set, pool or machine of this cluster names it now; going back would need it", image)
		}
	}
}

// finish is conclude for a report with more fields, and for sets that can be changed and yet fail.
func (u *updateImage) finish(err error) error {
	if _, usage := errors.AsType[usageError](err); usage {
		return err
	}
	report := u.report
	report.Command, report.DryRun, report.Items = "update-image", u.dryRun.on(), []imageResult{}
	report.Result, report.Reason = classify(err)
	for _, t := range u.tasks {
		if t.Result == "" {
			t.Result, t.Reason = outcomeNotStarted, reasonEarlierFailure
		}
		if t.Changed && err != nil && report.Result != outcomeInterrupted {
			report.Result = outcomePartial
		}
		report.Items = append(report.Items, t.imageResult)
	}
	if err != nil {
		report.Message = err.Error()
	}
	if u.format.Structured() {
		if printErr := output.Print(u.Out, u.format, report); printErr != nil {
			return errors.Join(err, printErr)
		}
	}
	if err == nil {
		return nil
	}
	return failure{err, report.Result.exitCode()}
}
