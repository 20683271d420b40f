package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/pooledit"
	"github.com/capibridge/capibridge/pkg/convert"
)

// ImageEdit is what points one set or pool at an image.
type ImageEdit struct {
	// Before and After are the MachineSet or the MachineDeployment, as it is and with the image.
	Before, After client.Object
	// Template is a pool's new one, or nil if there is none to create.
	Template *infrav1.NutanixMachineTemplate
}

// Refresh reads a subject again, with its template and whatever asks for its machines to be replaced.
func (b *BootImages) Refresh(ctx context.Context, c client.Client, s *Subject) (*RolloutView, error) {
	v, err := ReadRollout(ctx, c, s)
	if err != nil || s.Object != nil {
		return v, err
	}
	b.templates = infrav1.NutanixMachineTemplateList{}
	return v, list(ctx, c, "NutanixMachineTemplates", &b.templates)
}

// Edit changes nothing but the image.
func (b *BootImages) Edit(set *BootSet, image string) (ImageEdit, error) {
	id := mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierName, Name: &image}
	if before, ok := set.Object.(*mapiv1beta1.MachineSet); ok {
		after := before.DeepCopy()
		raw, err := withImage(before.Spec.Template.Spec.ProviderSpec.Value.Raw, id)
		after.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: raw}
		return ImageEdit{Before: before, After: after}, err
	}

	pool := pooledit.Pool{Name: set.Deployment.Name, Members: []*convert.Set{{Deployment: set.Deployment, Template: set.Template}}}
	edited, err := pool.Edit(bridgev1.WorkerPool{Image: &id}, b.Infrastructure)
	if err != nil {
		return ImageEdit{}, err
	}
	after, template := set.Deployment.DeepCopy(), edited[0].Template
	after.Spec.Template.Spec.InfrastructureRef.Name = template.Name
	switch existing := b.template(after); {
	case existing == nil:
		return ImageEdit{Before: set.Deployment, After: after, Template: template}, nil
	case existing.DeletionTimestamp != nil || !equality.Semantic.DeepEqual(existing.Spec.Template.Spec, template.Spec.Template.Spec):
		return ImageEdit{}, fmt.Errorf("its new NutanixMachineTemplate would be named %s, and one of that name has other settings or is being deleted", template.Name)
	}
	return ImageEdit{Before: set.Deployment, After: after}, nil
}

// withImage keeps every other key as it is written, even one that our types lack.
func withImage(providerSpec []byte, image mapiv1.NutanixResourceIdentifier) (_ []byte, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(providerSpec, &fields); err != nil {
		return nil, fmt.Errorf("reading its providerSpec: %w", err)
	}
	// The Machine API reads keys in any case.
	maps.DeleteFunc(fields, func(key string, _ json.RawMessage) bool { return strings.EqualFold(key, "image") })
	if fields["image"], err = json.Marshal(image); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// ReplacedAfterAnEdit says why a change of the template replaces the subject's machines, or returns "".
func ReplacedAfterAnEdit(v *RolloutView) string {
	switch {
	case v.RollingUpdate():
		return "its strategy is RollingUpdate"
	case v.MachineSet() != nil && v.Phase() == bridgev1.PhaseMachineAPI && v.Requested() == bridgev1.AuthorityMachineAPI:
		return ""
	case v.Policy != nil:
		return "it has a MachineRolloutPolicy"
	case v.Active():
		return "a rollout of it is under way"
	}
	return ""
}

// ReadImageUsers returns, for the name or UUID of each image, the sets, pools and machines that give it.
func ReadImageUsers(ctx context.Context, c client.Client) (map[string][]string, error) {
	var (
		b           BootImages
		sets        mapiv1beta1.MachineSetList
		machines    mapiv1beta1.MachineList
		deployments clusterv1.MachineDeploymentList
		vms         infrav1.NutanixMachineList
	)
	if err := cmp.Or(
		list(ctx, c, "MachineSets", &sets), list(ctx, c, "Machines", &machines), list(ctx, c, "MachineDeployments", &deployments),
		list(ctx, c, "NutanixMachineTemplates", &b.templates), list(ctx, c, "NutanixMachines", &vms),
	); err != nil {
		return nil, err
	}
	users := map[string][]string{}
	add := func(user string, image *infrav1.NutanixResourceIdentifier) {
		if image != nil && !slices.Contains(users[image.String()], user) {
			users[image.String()] = append(users[image.String()], user)
		}
	}
	hasMachineSet := map[string]bool{}
	for _, set := range sets.Items {
		hasMachineSet[convert.Name(set.Name)] = true
		add("machineset/"+set.Name, new(identifier(providerConfig(set.Spec.Template.Spec.ProviderSpec).Image)))
	}
	for _, md := range deployments.Items {
		// One that stands for a MachineSet follows it in a moment.
		follows := hasMachineSet[md.Name] && md.Labels[names.HandoverLabel] != ""
		if template := b.template(&md); template != nil && !follows {
			add("machinedeployment/"+md.Name, template.Spec.Template.Spec.Image)
		}
	}
	for _, machine := range machines.Items {
		add("machine/"+machine.Name, new(identifier(providerConfig(machine.Spec.ProviderSpec).Image)))
	}
	for _, vm := range vms.Items {
		add("machine/"+vm.Name, vm.Spec.Image)
	}
	return users, nil
}
