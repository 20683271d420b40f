// Package v1alpha1 is the capibridge.openshift.io API: the operator's
// configuration and status, and its record of who controls each MachineSet.
//
// +kubebuilder:object:generate=true
// +groupName=capibridge.openshift.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "capibridge.openshift.io", Version: "v1alpha1"}

// objectTypes is filled by each kind's file.
var objectTypes []runtime.Object

// AddToScheme registers this API's kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, objectTypes...)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
