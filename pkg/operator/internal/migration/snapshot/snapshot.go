// Package snapshot reads everything about one subject into a value, on which the rest of the bridge decides.
package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/platform"
)

// Snapshot is one subject, as one pass read it.
type Snapshot struct {
	ID bridgev1.Subject
	// Live means that it was read from the API server, not from the cache.
	Live bool
	Now  time.Time
	// RestoreGrace is how long the objects of a restore are given to arrive.
	RestoreGrace time.Duration

	// MachineAPI is false on a cluster that lacks the Machine API's kinds.
	MachineAPI     bool
	Infrastructure *configv1.Infrastructure
	Platform       platform.Platform
	// Cluster is nil if there is none.
	Cluster *clusterv1.Cluster
	// Terminating is read only where it could explain a deletion.
	Terminating deletion.Terminating
	Handover    *bridgev1.Handover

	// MAPISet is nil for a single Machine, and for a set whose MachineSet is gone or being deleted.
	MAPISet         *mapiv1beta1.MachineSet
	MAPISetDeleting bool
	// Standalone is true of a pool. It has no MAPISet: one of its name is an Applicant, until the pool is attached to it.
	Standalone bool
	Applicant  *mapiv1beta1.MachineSet
	// Deployment is nil when the one of that name is not the bridge's: see NameTaken.
	Deployment *clusterv1.MachineDeployment
	NameTaken  bool
	// Template is the one that the MachineDeployment names, or nil.
	Template *infrav1.NutanixMachineTemplate
	inventory.Inventory
	// HealthChecks are those of the Machine API that cover the subject, by name.
	HealthChecks []*mapiv1beta1.MachineHealthCheck
	// Rollout and RolloutPolicy are those of a set's or a pool's name, or nil. The rollout may be over.
	Rollout       *bridgev1.MachineRollout
	RolloutPolicy *bridgev1.MachineRolloutPolicy

	// Desired is what the MachineSet converts to, unless ConversionErr is set.
	Desired       *convert.Set
	ConversionErr error
}

// HandoverName is also the value of the handover label.
func (s *Snapshot) HandoverName() string { return handover.Name(s.ID) }

// CAPIName names the MachineDeployment and its set, or the single Cluster API Machine.
func (s *Snapshot) CAPIName() string { return convert.Name(s.ID.Name) }

// Phase is the Handover's.
func (s *Snapshot) Phase() bridgev1.Phase { return s.Handover.Spec.Phase }

// Options convert the subject's objects.
func (s *Snapshot) Options() convert.Options {
	return convert.Options{Form: convert.Bridged, ClusterName: s.Infrastructure.Status.InfrastructureName, Infrastructure: s.Infrastructure}
}

// CAPISet is the one Cluster API MachineSet that a set keeps for life, or nil.
func (s *Snapshot) CAPISet() *clusterv1.MachineSet {
	for _, set := range s.Sets {
		if set.Name == s.CAPIName() {
			return set
		}
	}
	return nil
}

// MAPISetRef makes the MachineSet an object's controller.
func (s *Snapshot) MAPISetRef() *metav1.OwnerReference { return controlledBy(s.MAPISet) }

func controlledBy(set *mapiv1beta1.MachineSet) *metav1.OwnerReference {
	return metav1.NewControllerRef(set, mapiv1beta1.GroupVersion.WithKind("MachineSet"))
}

// CheckDomain fails if the CAPIBridge gives pools another place under a failure domain's name. The Machine API knows only the Infrastructure.
func (s *Snapshot) CheckDomain(name string) error {
	if s.Platform.Overrides(name) {
		return fmt.Errorf("failure domain %s is in one place in the Infrastructure, and in another in capibridge/cluster", name)
	}
	return nil
}

// Restoring says whether more objects of a restore may yet arrive.
func (s *Snapshot) Restoring() bool {
	recent := func(o metav1.Object) bool { return s.Now.Sub(o.GetCreationTimestamp().Time) < s.RestoreGrace }
	return s.Handover.Spec.Restored && (recent(s.Handover) || s.MAPISet != nil && recent(s.MAPISet) || s.Standalone && s.Deployment != nil && recent(s.Deployment))
}

// CAPIObjects returns the Cluster API objects that the bridge has for the subject, owners first.
func (s *Snapshot) CAPIObjects() (objects []client.Object) {
	if s.Deployment != nil {
		objects = append(objects, s.Deployment)
	}
	for _, set := range s.Sets {
		objects = append(objects, set)
	}
	for _, m := range s.Machines {
		// What becomes of this one's objects was asked for.
		if m.TwinDeleting() {
			continue
		}
		if m.CAPI != nil {
			objects = append(objects, m.CAPI)
		}
		if m.Infra != nil {
			objects = append(objects, m.Infra)
		}
	}
	return objects
}

// TemplateInForce is the last template of the MachineSet that converted.
func (s *Snapshot) TemplateInForce() (*mapiv1beta1.MachineTemplateSpec, error) {
	if s.Handover.Spec.Template == "" {
		return &s.MAPISet.Spec.Template, nil
	}
	template := &mapiv1beta1.MachineTemplateSpec{}
	if err := json.Unmarshal([]byte(s.Handover.Spec.Template), template); err != nil {
		return nil, fmt.Errorf("the Handover's spec.template: %w", err)
	}
	return template, nil
}

// LastGoodConversion is what a set's new machines are made from. With no MachineSet, that is what Cluster API has.
func (s *Snapshot) LastGoodConversion() (*convert.Set, error) {
	switch {
	case s.MAPISet == nil && (s.Deployment == nil || s.Template == nil):
		return nil, errors.New("neither the MachineSet nor its NutanixMachineTemplate exists")
	case s.MAPISet == nil:
		return &convert.Set{Deployment: s.Deployment, Template: s.Template}, nil
	case s.ConversionErr == nil:
		return s.Desired, nil
	}
	template, err := s.TemplateInForce()
	if err != nil {
		return nil, err
	}
	set := s.MAPISet.DeepCopy()
	set.Spec.Template = *template
	return convert.MachineSet(set, s.Options())
}
