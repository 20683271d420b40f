package workerpool

import (
	"encoding/json"
	"fmt"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

// Template is all that a pool's VMs are made from.
type Template struct {
	// Name is the NutanixMachineTemplate's.
	Name           string `json:"name"`
	FailureDomain  string `json:"failureDomain,omitempty"`
	DataSecretName string `json:"dataSecretName,omitempty"`
}

// TemplateOf reads the template of a MachineDeployment or a MachineSet.
func TemplateOf(spec *clusterv1.MachineSpec) Template {
	return Template{Name: spec.InfrastructureRef.Name, FailureDomain: spec.FailureDomain, DataSecretName: ptr.Deref(spec.Bootstrap.DataSecretName, "")}
}

// ApplyTo is the reverse of TemplateOf.
func (t Template) ApplyTo(spec *clusterv1.MachineSpec) {
	spec.InfrastructureRef.Name, spec.FailureDomain, spec.Bootstrap.DataSecretName = t.Name, t.FailureDomain, nil
	if t.DataSecretName != "" {
		spec.Bootstrap.DataSecretName = &t.DataSecretName
	}
}

// String is the form that annotations hold.
func (t Template) String() string {
	text, _ := json.Marshal(t) // Strings always encode.
	return string(text)
}

// PreviousTemplate returns what a pool's working machines were made from before its present template, or nil if nothing is recorded.
func PreviousTemplate(deployment *clusterv1.MachineDeployment) (*Template, error) {
	return annotated(deployment, names.PreviousTemplateAnnotation)
}

// WorkingTemplate returns the last template of a pool that has had a working machine, or nil if nothing is recorded.
func WorkingTemplate(deployment *clusterv1.MachineDeployment) (*Template, error) {
	return annotated(deployment, names.WorkingTemplateAnnotation)
}

func annotated(deployment *clusterv1.MachineDeployment, annotation string) (*Template, error) {
	text, found := deployment.Annotations[annotation]
	if !found {
		return nil, nil
	}
	template := &Template{}
	if json.Unmarshal([]byte(text), template) != nil || template.Name == "" {
		return nil, fmt.Errorf("MachineDeployment %s: the annotation %s is not JSON with a template's name", deployment.Name, annotation)
	}
	return template, nil
}
