package actuator

import (
	"context"
	"fmt"

	v3 "github.com/nutanix-cloud-native/prism-go-client/v3"
	machinev1 "github.com/openshift/api/machine/v1"
)

// resolve checks that a UUID exists, or finds the one entity with a name.
// Subnet names are not scoped to an Element, nor image names to a type.
func (b *builder) resolve(ctx context.Context, field, kind string, id machinev1.NutanixResourceIdentifier) *v3.Reference {
	ref := &v3.Reference{Kind: &kind}
	switch {
	case id.Type == machinev1.NutanixIdentifierUUID && id.UUID != nil:
		ref.UUID = id.UUID
		b.check(field, b.get(ctx, kind, *id.UUID))
	case id.Type == machinev1.NutanixIdentifierName && id.Name != nil:
		uuids, err := b.named(ctx, kind, *id.Name)
		switch {
		case err != nil:
			b.check(field, err)
		case len(uuids) != 1:
			b.check(field, fmt.Errorf("%d %ss are named %q", len(uuids), kind, *id.Name))
		default:
			ref.UUID = uuids[0]
		}
	default:
		b.check(field, fmt.Errorf("the type %q is unknown, or its member is not set", id.Type))
	}
	return ref
}

func (b *builder) get(ctx context.Context, kind, uuid string) (err error) {
	switch kind {
	case "cluster":
		_, err = b.prism.GetCluster(ctx, uuid)
	case "image":
		_, err = b.prism.GetImage(ctx, uuid)
	case "subnet":
		_, err = b.prism.GetSubnet(ctx, uuid)
	case "project":
		_, err = b.prism.GetProject(ctx, uuid)
	}
	return err
}

func (b *builder) named(ctx context.Context, kind, name string) (uuids []*string, err error) {
	filter := &v3.DSMetadata{Filter: new("name==" + name)}
	switch kind {
	case "cluster":
		list, err := b.prism.ListAllCluster(ctx, "")
		if err != nil {
			return nil, err
		}
		for _, e := range list.Entities {
			if *e.Spec.Name == name {
				uuids = append(uuids, e.Metadata.UUID)
			}
		}
	case "image":
		list, err := b.prism.ListImage(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, e := range list.Entities {
			uuids = append(uuids, e.Metadata.UUID)
		}
	case "subnet":
		list, err := b.prism.ListSubnet(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, e := range list.Entities {
			uuids = append(uuids, e.Metadata.UUID)
		}
	case "project":
		list, err := b.prism.ListProject(ctx, filter)
		if err != nil {
			return nil, err
		}
		for _, e := range list.Entities {
			uuids = append(uuids, e.Metadata.UUID)
		}
	}
	return uuids, nil
}
