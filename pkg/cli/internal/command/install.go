package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/cli/internal/installer"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

const tokenVariable = "ASSISTED_TOKEN"

func (a *app) installCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install ipi|assisted|agent|upi",
		Short: "Prepare a new cluster to get its workers from Cluster API",
		Long: `Write the files that install capibridge with a new cluster, and declare its workers.

Each method is safe to run twice, writes nothing on an error, and never copies a password.`,
		Example: `  # After 'openshift-install create manifests'
  oc capi install ipi --dir mycluster --image registry.example.com/capibridge:v1`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usagef("name a method: ipi, assisted, agent or upi") },
	}
	cmd.AddCommand(
		a.methodCommand(installer.IPI, &cobra.Command{
			Short: "For installer-provisioned infrastructure, after 'create manifests'",
			Long: `Add capibridge to the manifests of an installer-provisioned cluster.

Each worker MachineSet becomes a worker pool, and its file moves to ` + installer.ReplacedFolder + `/, so Cluster API
makes every worker and the Machine API makes none. With --machinesets, the operator gives each pool a
MachineSet of the same name again, by which to scale it.`,
			Example: `  openshift-install create manifests --dir mycluster
  oc capi install ipi --dir mycluster --image registry.example.com/capibridge:v1 --machinesets
  openshift-install create cluster --dir mycluster`,
		}),
		a.methodCommand(installer.Assisted, &cobra.Command{
			Short: "For the Assisted Installer, before the installation starts",
			Long: `Write custom manifests for the Assisted Installer into openshift/, and optionally upload them.

An install-config.yaml is read if there is one. The service's placeholders for Prism are left out.
The token for --upload comes from --token-file, or from $` + tokenVariable + `.`,
			Example: `  oc capi install assisted --image registry.example.com/capibridge:v1 --workers 3 --machinesets \
    --prism-central prism.example.com --element element-a --subnet vlan-120 \
    --upload https://assisted.example.com --cluster-id 0b9c7c2e-5d0e-4a3c-9a57-1f2e3d4c5b6a --token-file token`,
		}),
		a.methodCommand(installer.Agent, &cobra.Command{
			Short: "For the Agent-based Installer, before 'agent create image'",
			Long: `Write extra manifests for the Agent-based Installer into openshift/, from install-config.yaml.

There, compute replicas count the hosts that boot the ISO. --workers counts those that Cluster API makes.`,
			Example: `  oc capi install agent --dir mycluster --image registry.example.com/capibridge:v1 --workers 3 --machinesets
  openshift-install agent create image --dir mycluster`,
		}),
		a.methodCommand(installer.UPI, &cobra.Command{
			Short: "For a running cluster on platform none",
			Long:  `Write files into capibridge/ to apply to a user-provisioned cluster once it is running.`,
			Example: `  oc capi install upi --image registry.example.com/capibridge:v1 --workers 3 \
    --prism-central prism.example.com --element element-a --subnet vlan-120`,
		}),
	)
	return cmd
}

// installation is one run of install.
type installation struct {
	changeRun
	request   installer.Request
	image     string
	poolFiles []string

	serviceURL, clusterID, tokenFile, caFile string
}

func (a *app) methodCommand(method installer.Method, cmd *cobra.Command) *cobra.Command {
	i := &installation{changeRun: changeRun{app: a}, request: installer.Request{Method: method}}
	r, flags := &i.request, cmd.Flags()
	cmd.Use, cmd.Args, cmd.RunE = string(method)+" --image IMAGE [--dir DIR]", cobra.NoArgs, action(i.run)
	flags.StringVar(&r.Dir, "dir", ".", "The install directory")
	flags.StringVar(&i.image, "image", "", "capibridge's container image (required)")
	i.addFlags(cmd)
	flags.Lookup("dry-run").Usage = "Make the checks of a real run and list the files, but write none; with client, the Assisted service is not contacted"
	flags.StringVar(&r.InstallConfig, "install-config", "", "An install-config.yaml to read in place of the directory's")
	flags.StringVar(&r.BootImageURL, "boot-image-url", "", "Where Prism downloads RHCOS from, on a disconnected cluster")
	flags.StringArrayVar(&i.poolFiles, "pool", nil, "A file of pool definitions, which add to the installer's pool or replace it by name")
	flags.BoolVar(&r.MachineSets, "machinesets", false, "Put a Machine API MachineSet in front of each pool, for 'oc scale machineset' and the autoscaler")
	pool := poolFlags(cmd)
	r.Customize = func(p *bridgev1.WorkerPool) { overlayPool(p, pool) }
	flags.Var(funcFlag{"version", func(value string) (err error) {
		r.OpenShiftVersion, err = version.ParseGeneric(value)
		return err
	}}, "openshift-version", "The release that is installed, such as 4.22, where the manifests do not say")
	if method == installer.IPI {
		flags.BoolVar(&r.AllowUnknownFields, "allow-unknown-fields", false, allowUnknownUsage)
	} else {
		flags.Var(countFlag(0, func(n int32) { r.Workers = &n }), "workers", "How many workers Cluster API makes, in place of the compute pool's replicas")
		flags.Var(funcFlag{"host[:port]", func(value string) error { return parseEndpoint(value, &r.Prism) }}, "prism-central", "Prism Central; the port defaults to 9440")
		flags.Var(identifierFlag(func(id mapiv1.NutanixResourceIdentifier) { r.Prism.Cluster = &id }), "element", "The Prism Element")
		flags.Var(identifierFlag(func(id mapiv1.NutanixResourceIdentifier) { r.Prism.Subnets = append(r.Prism.Subnets, id) }), "subnet", "A subnet, the primary one first; can be repeated")
	}
	if method == installer.Assisted {
		flags.StringVar(&i.serviceURL, "upload", "", "The address of the Assisted service to upload the files to")
		flags.StringVar(&i.clusterID, "cluster-id", "", "The cluster's ID in that service")
		flags.StringVar(&i.tokenFile, "token-file", "", "A file with an access token for that service")
		flags.StringVar(&i.caFile, "upload-ca-file", "", "A PEM file with the CA of that service")
		cmd.MarkFlagsRequiredTogether("upload", "cluster-id")
	}
	return cmd
}

// parseEndpoint also takes the address as a browser shows it.
func parseEndpoint(value string, into *bridgev1.Prism) error {
	value, _, _ = strings.Cut(strings.TrimPrefix(value, "https://"), "/")
	into.Address = strings.Trim(value, "[]")
	if host, port, err := net.SplitHostPort(value); err == nil && !strings.Contains(value, "@") {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return errors.New("the port must be from 1 to 65535")
		}
		into.Address, into.Port = host, int32(n)
	}
	return nil
}

var imageReference = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:/-]*(@sha256:[0-9a-f]{64})?$`)

// reasonInvalidInput is a fault in a file that the command reads, or in what the files and flags come to.
const reasonInvalidInput = "InvalidInput"

func (i *installation) run(ctx context.Context, _ []string) error {
	report := runReport{Command: "install"}
	service, changes, err := i.prepare()
	if err != nil {
		if _, usage := errors.AsType[usageError](err); !usage {
			report.Result, report.Reason = outcomeRefused, reasonInvalidInput
		}
		return i.conclude(report, err)
	}
	report.Warnings = changes.Warnings
	for _, warning := range changes.Warnings {
		i.inputWarningf("%s", warning)
	}
	actions, err := i.carryOut(ctx, changes, service)
	if err != nil {
		return i.conclude(report, err)
	}

	result, reason := outcomeUnchanged, reasonAlreadyDone
	if service != nil || slices.ContainsFunc(actions, func(a installer.Action) bool { return a.Verb != installer.Unchanged }) {
		result, reason = outcomeDone, reasonAsExpected
	}
	for _, done := range actions {
		i.didf("%s %s", done.Path, done.Verb)
		report.Actions = append(report.Actions, actionResult{Target: done.Path, Action: done.Verb})
	}
	if service != nil {
		i.didf("%s uploaded to cluster %s", output.Plural(len(changes.Write), "file"), i.clusterID)
		report.Actions = append(report.Actions, actionResult{Target: "cluster/" + i.clusterID, Action: "uploaded"})
	}
	for _, pool := range changes.Config.WorkerPools {
		i.notef("Pool %s: %s.", pool.Name, describePool(pool))
		report.Items = append(report.Items, setResult{Kind: "WorkerPool", Name: pool.Name, Result: result, Reason: reason, Message: describePool(pool)})
	}
	if !i.dryRun.on() {
		i.notef("Next:\n%s", output.Indent(strings.Join(i.nextSteps(changes), "\n"), "  "))
	}
	return i.conclude(report, nil)
}

// prepare only reads. The service is nil if nothing is to be uploaded.
func (i *installation) prepare() (*installer.Service, *installer.Changes, error) {
	if !imageReference.MatchString(i.image) || strings.Contains(i.image, "://") {
		return nil, nil, usagef("--image must name capibridge's container image, as in registry.example.com/capibridge:v1")
	}
	service, err := i.service()
	if err != nil {
		return nil, nil, err
	}
	if err := i.readPools(); err != nil {
		return nil, nil, err
	}
	for _, file := range packaging.Plain(i.image) {
		i.request.Operator = append(i.request.Operator, installer.File{Path: file.Name, Data: file.Data})
	}
	changes, err := installer.Prepare(i.request)
	return service, changes, err
}

// carryOut checks the directory and the service and then, unless this is a dry run, changes them.
func (i *installation) carryOut(ctx context.Context, changes *installer.Changes, service *installer.Service) ([]installer.Action, error) {
	actions, err := changes.Preview(i.request.Dir)
	if err == nil && service != nil && i.dryRun != dryRunClient {
		err = service.Check(ctx)
	}
	if err != nil || i.dryRun.on() {
		return actions, err
	}
	var upload func() error
	if service != nil {
		upload = func() error { return service.Upload(ctx, changes.Write) }
	}
	return actions, changes.Apply(i.request.Dir, upload)
}

func describePool(pool bridgev1.WorkerPool) string {
	text := output.Plural(int(ptr.Deref(pool.Replicas, workerpool.DefaultReplicas)), "worker")
	if len(pool.FailureDomains) > 0 {
		text += " in " + strings.Join(pool.FailureDomains, ", ")
	}
	if ptr.Deref(pool.MachineSet, false) {
		text += ", with a MachineSet in front"
	}
	return text
}

func (i *installation) service() (*installer.Service, error) {
	if i.serviceURL == "" {
		return nil, nil
	}
	read := func(path string) ([]byte, error) {
		if path == "" {
			return nil, nil
		}
		text, err := input.Text(path)
		if err == nil && len(bytes.TrimSpace(text)) == 0 {
			return nil, fmt.Errorf("%s: is empty", path)
		}
		return text, err
	}
	token, err := read(i.tokenFile)
	if err != nil {
		return nil, err
	}
	if len(bytes.Fields(token)) > 1 {
		return nil, fmt.Errorf("%s: must hold only the token, on one line", i.tokenFile)
	}
	roots, err := read(i.caFile)
	if err != nil {
		return nil, err
	}
	service, err := installer.NewService(i.serviceURL, i.clusterID, strings.TrimSpace(cmp.Or(string(token), os.Getenv(tokenVariable))), roots)
	if errors.Is(err, installer.ErrNoCertificate) {
		return nil, fmt.Errorf("%s: %w", i.caFile, err)
	} else if err != nil {
		return nil, usageError{err}
	}
	return service, nil
}

func (i *installation) readPools() error {
	docs, err := (&input.Reader{Stdin: i.In}).Read(i.poolFiles...)
	errs := []error{err}
	if err == nil && len(i.poolFiles) > 0 && len(docs) == 0 {
		errs = append(errs, fmt.Errorf("%s: no pool definition", strings.Join(i.poolFiles, ", ")))
	}
	for _, doc := range docs {
		pool, err := decodePool(doc)
		i.request.Pools, errs = append(i.request.Pools, installer.Pool{WorkerPool: pool, File: doc.File}), append(errs, err)
	}
	return errors.Join(errs...)
}

func (i *installation) nextSteps(changes *installer.Changes) []string {
	dir := i.request.Dir
	credentials := fmt.Sprintf("create the Secret %s/%s with Prism's credentials; workers are made once it exists", names.MachineNamespace, names.DefaultCredentialsSecret)
	if changes.CloudController {
		credentials += ". Create it in openshift-cloud-controller-manager too, or they never finish joining"
	}
	// These installers let pods run on the control plane when they are given few workers.
	const unschedulable = `once workers are Ready, keep pods off the control plane: oc patch scheduler cluster --type merge -p '{"spec":{"mastersSchedulable":false}}'`
	switch i.request.Method {
	case installer.IPI:
		return []string{"openshift-install create cluster --dir " + dir}
	case installer.Agent:
		return []string{"openshift-install agent create image --dir " + dir, "once the API is up, " + credentials, unschedulable}
	case installer.UPI:
		return []string{
			"oc apply -f " + filepath.Join(dir, installer.OperatorFolder),
			"oc wait --for condition=Established crd/capibridges." + bridgev1.GroupVersion.Group,
			"oc apply -f " + filepath.Join(dir, installer.ConfigFile),
			credentials,
		}
	}
	steps := []string{"start the installation", "once the API is up, " + credentials, unschedulable}
	if i.serviceURL == "" {
		return append([]string{"add the files to the cluster's custom manifests, in the folder openshift, or run this again with --upload"}, steps...)
	}
	return steps
}
