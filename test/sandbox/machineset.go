package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/capibridge/capibridge/api/names"
)

const providerSpecKind = "NutanixMachineProviderConfig"

// MachineSet returns a worker MachineSet of the named cluster, as the installer writes one.
func MachineSet(cluster, name string, replicas int32) *mapiv1beta1.MachineSet {
	set := &mapiv1beta1.MachineSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: mapiv1beta1.GroupVersion.String(), Kind: "MachineSet"},
		ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name, Labels: map[string]string{names.MAPIClusterLabel: cluster}},
		Spec: mapiv1beta1.MachineSetSpec{
			Replicas: &replicas,
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{names.MAPIClusterLabel: cluster, names.MAPIMachineSetLabel: name}},
			Template: mapiv1beta1.MachineTemplateSpec{ObjectMeta: mapiv1beta1.ObjectMeta{Labels: map[string]string{
				names.MAPIClusterLabel: cluster, names.MAPIMachineSetLabel: name, names.MAPIRoleLabel: "worker", names.MAPITypeLabel: "worker",
			}}},
		},
	}
	SetProviderSpec(&set.Spec.Template.Spec, defaultProviderSpec(cluster))
	return set
}

func defaultProviderSpec(cluster string) *machinev1.NutanixMachineProviderConfig {
	return &machinev1.NutanixMachineProviderConfig{
		TypeMeta:    metav1.TypeMeta{APIVersion: machinev1.GroupVersion.String(), Kind: providerSpecKind},
		Cluster:     byUUID(DefaultElementUUID),
		Subnets:     []machinev1.NutanixResourceIdentifier{byUUID(DefaultSubnetUUID)},
		Image:       machinev1.NutanixResourceIdentifier{Type: machinev1.NutanixIdentifierName, Name: new(cluster + "-rhcos")},
		VCPUSockets: 4, VCPUsPerSocket: 1, MemorySize: resource.MustParse("16Gi"), SystemDiskSize: resource.MustParse("120Gi"),
		UserDataSecret:    &corev1.LocalObjectReference{Name: names.DefaultUserDataSecret},
		CredentialsSecret: &corev1.LocalObjectReference{Name: names.DefaultCredentialsSecret},
	}
}

func byUUID(uuid string) machinev1.NutanixResourceIdentifier {
	return machinev1.NutanixResourceIdentifier{Type: machinev1.NutanixIdentifierUUID, UUID: &uuid}
}

// ProviderSpec decodes a machine's Nutanix settings.
func ProviderSpec(spec *mapiv1beta1.MachineSpec) (*machinev1.NutanixMachineProviderConfig, error) {
	if spec.ProviderSpec.Value == nil {
		return nil, errors.New("providerSpec.value is missing")
	}
	config := &machinev1.NutanixMachineProviderConfig{}
	if err := json.Unmarshal(spec.ProviderSpec.Value.Raw, config); err != nil {
		return nil, fmt.Errorf("providerSpec.value: %w", err)
	}
	if config.Kind != providerSpecKind && config.Kind != "" {
		return nil, fmt.Errorf("providerSpec.value.kind is %s, and the sandbox has only Nutanix", config.Kind)
	}
	return config, nil
}

// SetProviderSpec replaces a machine's Nutanix settings.
func SetProviderSpec(spec *mapiv1beta1.MachineSpec, config *machinev1.NutanixMachineProviderConfig) {
	raw, err := json.Marshal(config)
	utilruntime.Must(err)
	spec.ProviderSpec.Value = &runtime.RawExtension{Raw: raw}
}
