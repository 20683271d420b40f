package fleet

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

const autoscalerBoundPrefix = "machine.openshift.io/cluster-api-autoscaler-node-group-"

const (
	skippedByAutoscaler = "its spec.authoritativeAPI is ClusterAPI, and from OpenShift 5.0 the autoscaler passes over such a set"
	askByAnnotation     = "in one edit, set that field to MachineAPI and the annotation " + names.AuthoritativeAPIAnnotation + " to ClusterAPI"
)

var machineAutoscalerList = schema.GroupVersionKind{Group: "autoscaling.openshift.io", Version: "v1beta1", Kind: "MachineAutoscalerList"}

// machineAutoscaler is the part of OpenShift's kind that matters here.
type machineAutoscaler struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		MinReplicas    int32                                     `json:"minReplicas"`
		MaxReplicas    int32                                     `json:"maxReplicas"`
		ScaleTargetRef autoscalingv1.CrossVersionObjectReference `json:"scaleTargetRef"`
	} `json:"spec"`
}

// Autoscalers is a cluster's MachineAutoscalers, or why they are unknown.
type Autoscalers struct {
	items []machineAutoscaler
	Err   error
}

// ReadAutoscalers keeps a failure in the result, since most commands can go on without them.
func ReadAutoscalers(ctx context.Context, c client.Client) Autoscalers {
	found := &unstructured.UnstructuredList{}
	found.SetGroupVersionKind(machineAutoscalerList)
	if err := list(ctx, c, "MachineAutoscalers", found); err != nil {
		return Autoscalers{Err: err}
	}
	out := Autoscalers{items: make([]machineAutoscaler, len(found.Items))}
	for i, item := range found.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &out.items[i]); err != nil {
			return Autoscalers{Err: fmt.Errorf("reading MachineAutoscaler %s: %w", item.GetName(), err)}
		}
	}
	return out
}

// Targeting names what autoscales the subject, or returns "".
func (a Autoscalers) Targeting(s *Subject) string {
	if s.Kind != bridgev1.SubjectMachineSet {
		return ""
	}
	var found []string
	for _, item := range a.items {
		if target := item.Spec.ScaleTargetRef; target.Kind == s.Kind && target.Name == s.Name {
			found = append(found, fmt.Sprintf("MachineAutoscaler %s (%d to %d)", item.Metadata.Name, item.Spec.MinReplicas, item.Spec.MaxReplicas))
		}
	}
	// The cluster autoscaler reads only these annotations, which can be set by hand too.
	lower, upper := s.Object.GetAnnotations()[autoscalerBoundPrefix+"min-size"], s.Object.GetAnnotations()[autoscalerBoundPrefix+"max-size"]
	if len(found) == 0 && lower+upper != "" {
		return fmt.Sprintf("its %s* annotations (%s to %s)", autoscalerBoundPrefix, cmp.Or(lower, "unset"), cmp.Or(upper, "unset"))
	}
	return strings.Join(found, " and ")
}

// Check warns of an autoscaler that targets the subject.
func (a Autoscalers) Check(s *Subject) bridgev1.Check {
	check := bridgev1.Check{Name: "Autoscaler", Result: bridgev1.CheckWarning}
	switch by := a.Targeting(s); {
	case by != "" && s.askedByField():
		check.Message, check.Fix = "autoscaled through "+by+", but "+skippedByAutoscaler, askByAnnotation
	case by != "":
		check.Message = "autoscaled through " + by + "; that goes on working through the Machine API MachineSet, so keep the set and do not detach it"
	case a.Err != nil:
		check.Message = "not checked: " + a.Err.Error()
	default:
		check.Result, check.Message = bridgev1.CheckPassed, "no autoscaler targets it"
	}
	return check
}
