package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
	"github.com/capibridge/capibridge/pkg/internal/decode"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// BootSet is a set or a pool whose new machines boot RHCOS.
type BootSet struct {
	*Subject
	// Image is a name or a UUID in Prism.
	Image string
	// Project and CredentialsSecret decide which images its machines can see. Either may be nil.
	Project           *infrav1.NutanixResourceIdentifier
	CredentialsSecret *infrav1.LocalReference
	// Template is a pool's, and nil for a MachineSet.
	Template *infrav1.NutanixMachineTemplate

	stream string
}

const windowsExemption = "it runs Windows"

// Set returns what a subject boots from, or why its image is not ours to judge or change.
func (b *BootImages) Set(s *Subject) (_ *BootSet, exempt string) {
	switch object := s.Object.(type) {
	case *mapiv1beta1.MachineSet:
		return bootSetOfMachineSet(s, object)
	case *mapiv1beta1.Machine:
		if handover.IsControlPlane(object) {
			return nil, "it is one of the control plane's"
		}
		return nil, "a Machine keeps the image that it was made from"
	}
	if !s.IsPool() || s.Deployment == nil {
		return nil, "it has neither a Machine API MachineSet nor a MachineDeployment of its own"
	}
	return b.bootSetOfPool(s)
}

func bootSetOfMachineSet(s *Subject, set *mapiv1beta1.MachineSet) (*BootSet, string) {
	switch refusal := handover.SetRefusal(set); {
	case refusal == handover.ControlPlaneRefusal:
		return nil, "its machines are the control plane's"
	case refusal != "":
		return nil, refusal
	case s.IsWindows():
		return nil, windowsExemption
	case set.DeletionTimestamp != nil:
		return nil, "it is being deleted"
	}
	config := providerConfig(set.Spec.Template.Spec.ProviderSpec)
	out := &BootSet{Subject: s, Image: identifier(config.Image).String(), stream: cmp.Or(set.Labels[bootimage.StreamLabel], set.Spec.Template.Labels[bootimage.StreamLabel])}
	if config.Project.Type != "" {
		out.Project = new(identifier(config.Project))
	}
	if secret := config.CredentialsSecret; secret != nil && secret.Name != "" && secret.Name != names.DefaultCredentialsSecret {
		out.CredentialsSecret = &infrav1.LocalReference{Name: secret.Name}
	}
	return out, ""
}

func (b *BootImages) bootSetOfPool(s *Subject) (*BootSet, string) {
	md := s.Deployment
	machine, template := md.Spec.Template, b.template(md)
	_, controlPlane := machine.Labels[clusterv1.MachineControlPlaneLabel]
	switch {
	case controlPlane || handover.IsControlPlane(&mapiv1beta1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: machine.Labels}}):
		return nil, "its machines are the control plane's"
	case s.IsWindows() || strings.EqualFold(machine.Labels[names.MAPIOSLabel], "Windows"):
		return nil, windowsExemption
	case md.DeletionTimestamp != nil:
		return nil, "it is being deleted"
	case b.Cluster() != "" && md.Spec.ClusterName != b.Cluster():
		return nil, fmt.Sprintf("it belongs to the Cluster %s", md.Spec.ClusterName)
	case template == nil:
		return nil, fmt.Sprintf("there is no NutanixMachineTemplate %s", machine.Spec.InfrastructureRef.Name)
	case template.Spec.Template.Spec.Image == nil:
		return nil, "its template chooses the image by imageLookup"
	}
	vm := template.Spec.Template.Spec
	return &BootSet{
		Subject: s, Image: vm.Image.String(), Project: vm.Project, CredentialsSecret: vm.CredentialsSecret, Template: template,
		stream: cmp.Or(md.Labels[bootimage.StreamLabel], machine.Labels[bootimage.StreamLabel]),
	}, ""
}

func (b *BootImages) template(md *clusterv1.MachineDeployment) *infrav1.NutanixMachineTemplate {
	ref := md.Spec.Template.Spec.InfrastructureRef
	at := slices.IndexFunc(b.templates.Items, func(t infrav1.NutanixMachineTemplate) bool { return t.Name == ref.Name })
	if at < 0 || ref.Kind != infrav1.NutanixMachineTemplateKind {
		return nil
	}
	return &b.templates.Items[at]
}

// providerConfig leaves out what cannot be read. A set need not convert to have an image.
func providerConfig(spec mapiv1beta1.ProviderSpec) (config mapiv1.NutanixMachineProviderConfig) {
	if spec.Value != nil {
		_, _ = decode.Decoder{FoldCase: true}.Decode(spec.Value.Raw, &config, field.NewPath("providerSpec"))
	}
	return config
}

func identifier(id mapiv1.NutanixResourceIdentifier) infrav1.NutanixResourceIdentifier {
	if id.Type == mapiv1.NutanixIdentifierUUID {
		return infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierUUID, UUID: ptr.Deref(id.UUID, "")}
	}
	return infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: ptr.Deref(id.Name, "")}
}
