package command

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/pkg/cli/internal/doctor"
	"github.com/capibridge/capibridge/pkg/cli/internal/doctor/bundle"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

// doctorRun is one run of doctor.
type doctorRun struct {
	*app
	format     *output.Format
	bundlePath string
}

func (a *app) doctorCommand() *cobra.Command {
	d := &doctorRun{app: a}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, from the operator to Prism Central to each Node, and how to fix it",
		Long: `Check the installation and every machine, and print each problem with its cause and the command that
fixes it, root causes first. It only reads, and works with the operator, core or the provider down.

It exits with 1 if there is a problem, or if something could not be checked. Notes, such as
outdated machines or a set that is scaling, do not count.`,
		Example: `  # What is wrong?
  oc capi doctor

  # In a script
  oc capi doctor -o json | jq -r '.problems[].code'

  # Also write what a bug report needs, with no credentials or user data
  oc capi doctor --bundle capibridge.tar.gz`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("bundle") && (d.bundlePath == "" || d.bundlePath == "-") {
				return errors.New("--bundle needs the name of a file, such as capibridge.tar.gz")
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: action(d.run),
	}
	cmd.Flags().StringVar(&d.bundlePath, "bundle", "", "Also write what a bug report needs to this new `file`, a gzipped tar archive")
	d.format = output.Flag(cmd, "", output.JSON, output.YAML)
	return cmd
}

func (d *doctorRun) run(ctx context.Context, _ []string) error {
	c, err := d.connect()
	if err != nil {
		return err
	}
	var file *bundle.File
	if d.bundlePath != "" {
		if file, err = bundle.Create(d.bundlePath); err != nil {
			return err
		}
		defer file.Discard()
	}
	report, err := doctor.Examine(ctx, c, d.clock.Now, func() { sleep(ctx, 20*d.interval) })
	if err != nil {
		return err
	}
	if !d.format.Structured() {
		d.resultf("%s", report)
	} else if err := output.Print(d.Out, d.format, report); err != nil {
		return err
	}
	if file != nil {
		err = d.save(ctx, file, bundle.Bundle{Client: c, Report: report, Now: d.clock.Now()})
	}
	if !report.Healthy {
		err = errors.Join(err, errors.New("found "+output.Plural(len(report.Problems), "problem")))
	}
	return err
}

func (d *doctorRun) save(ctx context.Context, file *bundle.File, contents bundle.Bundle) error {
	config, err := d.restConfig()
	if err != nil {
		return err
	}
	if contents.Logs, err = bundle.PodLogs(config); err != nil {
		return err
	}
	var unread []string
	err = file.Save(func(w io.Writer) (err error) {
		unread, err = contents.Write(ctx, w)
		return err
	})
	if err != nil {
		return err
	}
	d.notef("Wrote %s. It has no credentials or user data, but does have names and addresses, so look through it before you share it.", d.bundlePath)
	if len(unread) > 0 {
		d.notef("warning: it lacks %s that could not be read; its unread.txt says which", output.Plural(len(unread), "item"))
	}
	return nil
}
