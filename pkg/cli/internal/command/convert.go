package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/decode"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

func (a *app) convertCommand() *cobra.Command {
	var (
		files   []string
		reader  = input.Reader{Stdin: a.In}
		options convert.Options
	)
	cmd := &cobra.Command{
		Use:   "convert -f FILE|DIR|- [-f ...]",
		Short: "Print the Cluster API form of MachineSets and Machines, offline",
		Long: `Print the Cluster API form of Machine API MachineSets and Machines. No cluster is contacted.

Applying the output makes new machines. To move running ones, use 'oc capi migrate'.
Include the cluster's Infrastructure to have failure domains checked and converted.
Other kinds are skipped. If anything is wrong, the errors are listed and nothing is printed.`,
		Example: `  # Convert a file
  oc capi convert -f machineset.yaml

  # Convert a cluster's sets, with its failure domains
  oc get infrastructure,machinesets.machine.openshift.io -n openshift-machine-api -o yaml | oc capi convert -f -`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "A YAML or JSON file, a folder of them, or - for standard input")
	cmd.Flags().BoolVarP(&reader.Recursive, "recursive", "R", false, "Read the folders within a folder too")
	cmd.Flags().StringVar(&options.ClusterName, "cluster-name", "", "The cluster's infrastructure name, in place of the one in the input")
	cmd.Flags().BoolVar(&options.AllowUnknownFields, "allow-unknown-fields", false, allowUnknownUsage)
	outputFormat := output.Flag(cmd, output.YAML, output.YAML, output.JSON)
	cmd.RunE = action(func(context.Context, []string) error {
		if len(files) == 0 {
			return usagef("name the input with -f")
		}
		docs, err := reader.Read(files...)
		batch := &batch{app: a, options: options}
		batch.convert(docs)
		if err := errors.Join(err, errors.Join(batch.errs...)); err != nil {
			return err
		}
		if len(batch.objects) == 0 {
			return fmt.Errorf("%s: no Machine API MachineSet or worker Machine to convert", strings.Join(files, ", "))
		}
		return output.PrintObjects(a.Out, outputFormat, batch.objects)
	})
	return cmd
}

// batch converts the documents of one run, and keeps every error.
type batch struct {
	app     *app
	options convert.Options
	objects []runtime.Object
	// seen holds each output object, and where it came from, by kind, namespace and name.
	seen map[string]converted
	errs []error
}

type converted struct {
	object client.Object
	from   input.Document
}

func (b *batch) convert(docs []input.Document) {
	b.seen = map[string]converted{}
	for _, doc := range docs {
		if isInfrastructure(doc) && len(b.errs) <= maxMessages {
			b.infrastructure(doc)
		}
	}
	for _, doc := range docs {
		if len(b.errs) > maxMessages {
			b.app.notef("The input has too many errors, and was not checked from %s on.", doc)
			return
		}
		isMachineKind := doc.Kind == "MachineSet" || doc.Kind == "Machine"
		switch mapi := doc.APIVersion == mapiv1beta1.GroupVersion.String(); {
		case isInfrastructure(doc):
		case mapi && doc.Kind == "MachineSet":
			b.machineSet(doc)
		case mapi && doc.Kind == "Machine":
			b.machine(doc)
		case mapi && doc.Kind != "MachineHealthCheck":
			b.errs = append(b.errs, fmt.Errorf("%s: kind: must be MachineSet or Machine", doc))
		case isMachineKind && doc.Group() != clusterv1.GroupVersion.Group:
			b.errs = append(b.errs, fmt.Errorf("%s: apiVersion: must be %s, not %q", doc, mapiv1beta1.GroupVersion, doc.APIVersion))
		default:
			b.app.inputNotef("%s: skipped: not a Machine API MachineSet or Machine", doc)
		}
	}
}

func isInfrastructure(doc input.Document) bool {
	return doc.Kind == "Infrastructure" && doc.Group() == configv1.GroupName
}

// decodeInfrastructure minds only the part that is used: the rest changes with every OpenShift release.
func decodeInfrastructure(doc input.Document) (*configv1.Infrastructure, decode.Faults) {
	infra := &configv1.Infrastructure{}
	unknown, invalid := decode.Decoder{}.Decode(doc.JSON, infra, nil)
	unknown = slices.DeleteFunc(unknown, func(e decode.Fault) bool {
		return !strings.HasPrefix(e.Field, "spec.platformSpec.nutanix.failureDomain")
	})
	invalid = slices.DeleteFunc(invalid, func(e decode.Fault) bool { return strings.HasPrefix(e.Field, "metadata.") })
	return infra, append(unknown, invalid...)
}

func (b *batch) infrastructure(doc input.Document) {
	infra, unreadable := decodeInfrastructure(doc)
	if earlier := b.options.Infrastructure; earlier != nil &&
		(earlier.Status.InfrastructureName != infra.Status.InfrastructureName || !equality.Semantic.DeepEqual(earlier.Spec, infra.Spec)) {
		b.errs = append(b.errs, fmt.Errorf("%s: differs from an earlier Infrastructure; convert one cluster at a time", doc))
		return
	}
	b.options.Infrastructure = infra
	if b.options.ClusterName == "" {
		b.options.ClusterName = infra.Status.InfrastructureName
	}
	domains, err := convert.FailureDomains(infra)
	if b.report(doc, unreadable, err) {
		b.add(doc, convert.FailureDomainWarnings(infra))
		for _, domain := range domains {
			b.add(doc, nil, domain)
		}
	}
}

// serverFields are written by the API server and dropped here, so nothing in them is an error.
var serverFields = decode.Faults{
	{Field: "status"}, {Field: "metadata.creationTimestamp"}, {Field: "metadata.deletionTimestamp"},
	{Field: "metadata.generation"}, {Field: "metadata.managedFields"},
}

func decodeObject(doc input.Document, into client.Object) decode.Faults {
	unknown, invalid := decode.Decoder{}.Decode(doc.JSON, into, nil)
	return slices.DeleteFunc(append(unknown, invalid...), func(e decode.Fault) bool { return serverFields.Covers(e.Field) })
}

func (b *batch) machineSet(doc input.Document) {
	in := &mapiv1beta1.MachineSet{}
	unreadable := decodeObject(doc, in)
	warnings := b.relabel(in.Spec.Template.Labels, in.Spec.Selector.MatchLabels, in.Labels)
	set, err := convert.MachineSet(in, b.options)
	if !b.report(doc, unreadable, err) {
		return
	}
	if annotations := set.Deployment.Annotations; annotations[clusterv1.AutoscalerMinSizeAnnotation]+annotations[clusterv1.AutoscalerMaxSizeAnnotation] != "" {
		warnings = append(warnings, "it is autoscaled, and that ends: OpenShift's autoscaler cannot scale a MachineDeployment; "+keepTheMachineSet)
	}
	b.add(doc, slices.Concat(set.Warnings, warnings, b.caveats(set.Deployment.Spec.Template.Spec, in.Spec.Template.Labels)), set.Template, set.Deployment)
}

func (b *batch) machine(doc input.Document) {
	in := &mapiv1beta1.Machine{}
	unreadable := decodeObject(doc, in)
	if handover.IsControlPlane(in) {
		b.app.inputNotef("%s: skipped: %s", doc, handover.ControlPlaneRefusal)
		return
	}
	warnings := b.relabel(in.Labels)
	pair, err := convert.Machine(in, b.options)
	if !b.report(doc, unreadable, err) {
		return
	}
	warnings = slices.Concat(pair.Warnings, warnings, b.caveats(pair.Machine.Spec, in.Labels))
	if pair.Machine.Spec.ProviderID != "" {
		metav1.SetMetaDataAnnotation(&pair.Machine.ObjectMeta, clusterv1.PausedAnnotation, "")
		warnings = append(warnings, "spec.providerID: the VM exists, so the Machine is printed paused; use 'oc capi migrate' so that only one API acts on it")
	}
	b.add(doc, warnings, pair.NutanixMachine, pair.Machine)
}

func (b *batch) caveats(spec clusterv1.MachineSpec, labels map[string]string) []string {
	var out []string
	if spec.FailureDomain != "" && b.options.Infrastructure == nil {
		out = append(out, "its failure domain was not checked; add the cluster's Infrastructure to the input")
	}
	if labels[names.MAPIOSLabel] == "Windows" {
		out = append(out, windowsNeedsMachineAPI+"; "+keepTheMachineSet)
	}
	return out
}

const (
	windowsNeedsMachineAPI = "it is for Windows, and the Windows Machine Config Operator watches only the Machine API's Machines, so these VMs never become Nodes"
	keepTheMachineSet      = "keep the Machine API's object, and move it with 'oc capi migrate'"
	allowUnknownUsage      = "Warn of an unknown key and leave it out, in place of failing"
)

// relabel gives an object to the cluster that it is converted for. The label names the
// VMs' ownership category, by which destroying the other cluster would delete them.
func (b *batch) relabel(all ...map[string]string) (warnings []string) {
	cluster := b.options.ClusterName
	for _, labels := range all {
		if label, ok := labels[names.MAPIClusterLabel]; ok && cluster != "" && label != cluster {
			labels[names.MAPIClusterLabel] = cluster
			warnings = []string{fmt.Sprintf("it was labelled for cluster %s, and is now labelled for %s", label, cluster)}
		}
	}
	return warnings
}

// report records a document's errors, and says whether it had none.
func (b *batch) report(doc input.Document, unreadable decode.Faults, err error) bool {
	if b.options.AllowUnknownFields {
		unreadable = slices.DeleteFunc(unreadable, func(fault decode.Fault) bool {
			if fault.Unknown {
				b.app.inputWarningf("%s: %v", doc, fault)
			}
			return fault.Unknown
		})
	}
	errs := fieldErrors(doc.String(), unreadable, err)
	for i, err := range errs {
		inObject, _ := errors.AsType[decode.Fault](err)
		inProviderSpec, _ := errors.AsType[convert.FieldError](err)
		if inObject.Unknown || inProviderSpec.Type == convert.UnknownField {
			errs[i] = fmt.Errorf("%w (--allow-unknown-fields makes this a warning)", err)
		}
	}
	b.errs = append(b.errs, errs...)
	return len(errs) == 0
}

// fieldErrors gives each fault a line of its own, leaving out those that follow from an unreadable value.
func fieldErrors(where string, unreadable decode.Faults, err error) []error {
	var out []error
	for _, fault := range unreadable {
		out = append(out, fmt.Errorf("%s: %w", where, fault))
	}
	faults, ok := errors.AsType[convert.FieldErrors](err)
	if err != nil && !ok {
		return append(out, fmt.Errorf("%s: %w", where, err))
	}
	for _, fault := range faults {
		if !unreadable.Covers(fault.Field) {
			out = append(out, fmt.Errorf("%s: %w", where, fault))
		}
	}
	return out
}

func (b *batch) add(doc input.Document, warnings []string, objects ...client.Object) {
	for _, warning := range warnings {
		b.app.inputWarningf("%s: %s", doc, warning)
	}
	for _, object := range objects {
		key := object.GetObjectKind().GroupVersionKind().Kind + "/" + client.ObjectKeyFromObject(object).String()
		earlier, ok := b.seen[key]
		switch {
		case !ok:
			b.seen[key] = converted{object, doc}
			b.objects = append(b.objects, object)
		case !equality.Semantic.DeepEqual(earlier.object, object):
			b.errs = append(b.errs, fmt.Errorf("%s: metadata.name: a different %s of this name is in %s:%d", doc, doc.Kind, earlier.from.File, earlier.from.Line))
			return
		}
	}
}
