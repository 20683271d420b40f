package command

import (
	"context"
	"errors"
	"fmt"
	"maps"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// request asks the operator to move a subject. It returns how to take that back, or nil if there is nothing to take back.
func (m *move) request(ctx context.Context, t *task) (withdraw func(context.Context) error, err error) {
	s := t.subject
	switch {
	case s.Phase() == bridgev1.PhaseDetaching:
		return nil, nil
	case m.direction == attach:
		return m.requestMachineSet(ctx, t, "true")
	case m.direction == detach:
		return m.requestDetach(ctx, t)
	}
	asked := handover.RequestOn(s.Object)
	if m.target == bridgev1.AuthorityMachineAPI && asked.Field == bridgev1.AuthorityClusterAPI {
		m.warnOfUndoing(t, s.Object, fleet.AuthorityField, string(asked.Field))
	}
	if asked.Annotation != "" && asked.Annotation != m.target {
		m.warnOfUndoing(t, s.Object, names.AuthoritativeAPIAnnotation, string(asked.Annotation))
	}
	withdraw = func(ctx context.Context) error { return m.requestAuthority(ctx, s, bridgev1.AuthorityMachineAPI) }
	return withdraw, m.requestAuthority(ctx, s, m.target)
}

// warnOfUndoing comes before a write that changes a request which someone else seems to have declared.
func (m *move) warnOfUndoing(t *task, object client.Object, request, value string) {
	if by := fleet.DeclaredBy(object, request); by != "" {
		m.warn(t, fmt.Sprintf("%s seems to set %s to %s, so a sync will undo this %s; make the change there", by, request, value, m.command))
	}
}

// requestAuthority asks by annotation, since OpenShift's autoscaler passes over a set whose spec.authoritativeAPI is ClusterAPI.
func (m *move) requestAuthority(ctx context.Context, s *fleet.Subject, target bridgev1.Authority) error {
	return m.patch(ctx, s.Object, func(object client.Object) {
		// A detach that was refused earlier must not follow, or outlive, this request.
		delete(object.GetAnnotations(), names.DetachAnnotation)
		object.GetAnnotations()[names.AuthoritativeAPIAnnotation] = string(target)
		// A field that asks for Cluster API would overrule the annotation.
		for _, field := range authorityFields(object) {
			if target == bridgev1.AuthorityMachineAPI && *field == mapiv1beta1.MachineAuthorityClusterAPI {
				*field = mapiv1beta1.MachineAuthorityMachineAPI
			}
		}
	})
}

func authorityFields(object client.Object) []*mapiv1beta1.MachineAuthority {
	switch object := object.(type) {
	case *mapiv1beta1.MachineSet:
		return []*mapiv1beta1.MachineAuthority{&object.Spec.AuthoritativeAPI, &object.Spec.Template.Spec.AuthoritativeAPI}
	case *mapiv1beta1.Machine:
		return []*mapiv1beta1.MachineAuthority{&object.Spec.AuthoritativeAPI}
	}
	return nil
}

// requestDetach first takes away a request for a MachineSet, which would attach the pool again.
func (m *move) requestDetach(ctx context.Context, t *task) (func(context.Context) error, error) {
	s, restore := t.subject, func(context.Context) error { return nil }
	if s.MachineSetRequest() == "true" {
		var err error
		if restore, err = m.requestMachineSet(ctx, t, ""); err != nil {
			return nil, err
		}
	}
	if s.Object == nil {
		return nil, nil
	}
	value := "true"
	if m.force {
		value = names.DetachForce
	}
	if err := m.annotate(ctx, s.Object, names.DetachAnnotation, value); err != nil {
		return nil, errors.Join(err, restore(context.WithoutCancel(ctx)))
	}
	return func(ctx context.Context) error {
		if err := m.annotate(ctx, s.Object, names.DetachAnnotation, ""); err != nil {
			return err
		}
		return restore(ctx)
	}, nil
}

// requestMachineSet changes what the MachineDeployment asks for. A request that stood before is not this command's to take back.
func (m *move) requestMachineSet(ctx context.Context, t *task, value string) (restore func(context.Context) error, err error) {
	before, was := t.subject.Deployment, t.subject.MachineSetRequest()
	switch {
	case was == value:
		return nil, nil
	case before == nil:
		return nil, errDeleted
	case was != "":
		m.warnOfUndoing(t, before, names.MachineSetAnnotation, was)
	}
	restore = func(ctx context.Context) error { return m.annotate(ctx, before, names.MachineSetAnnotation, was) }
	return restore, m.annotate(ctx, before, names.MachineSetAnnotation, value)
}

// annotate removes the annotation if the value is empty. It writes even if the object had that value when it was read.
func (m *move) annotate(ctx context.Context, object client.Object, key, value string) error {
	base := object.DeepCopyObject().(client.Object)
	base.SetAnnotations(map[string]string{key: "not " + value})
	return m.patch(ctx, base, func(object client.Object) {
		if object.GetAnnotations()[key] = value; value == "" {
			delete(object.GetAnnotations(), key)
		}
	})
}

func (m *move) patch(ctx context.Context, object client.Object, change func(client.Object)) error {
	// Both sides get an annotation that the patch then leaves out. Otherwise
	// removing the last key would send null, and erase keys added since the read.
	base := object.DeepCopyObject().(client.Object)
	annotations := map[string]string{"": ""}
	maps.Copy(annotations, base.GetAnnotations())
	base.SetAnnotations(annotations)
	changed := base.DeepCopyObject().(client.Object)
	change(changed)
	return m.dryRun.write(m.client, func(w client.Writer) error { return w.Patch(ctx, changed, client.MergeFrom(base)) })
}
