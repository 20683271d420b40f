// Package v1beta1 is the Nutanix part of the infrastructure.cluster.x-k8s.io API.
//
// The kinds keep the field names of Nutanix's own provider (CAPX), so that its
// manifests apply unchanged, and add to them. They meet Cluster API's v1beta2
// contract.
//
// +kubebuilder:object:generate=true
// +groupName=infrastructure.cluster.x-k8s.io
package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta1"}

// The kinds in this API.
const (
	NutanixClusterKind         = "NutanixCluster"
	NutanixClusterTemplateKind = "NutanixClusterTemplate"
	NutanixFailureDomainKind   = "NutanixFailureDomain"
	NutanixImageKind           = "NutanixImage"
	NutanixMachineKind         = "NutanixMachine"
	NutanixMachineTemplateKind = "NutanixMachineTemplate"
	NutanixPreflightKind       = "NutanixPreflight"
)

// AddToScheme registers this API's kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&NutanixCluster{}, &NutanixClusterList{},
		&NutanixClusterTemplate{}, &NutanixClusterTemplateList{},
		&NutanixFailureDomain{}, &NutanixFailureDomainList{},
		&NutanixImage{}, &NutanixImageList{},
		&NutanixMachine{}, &NutanixMachineList{},
		&NutanixMachineTemplate{}, &NutanixMachineTemplateList{},
		&NutanixPreflight{}, &NutanixPreflightList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
