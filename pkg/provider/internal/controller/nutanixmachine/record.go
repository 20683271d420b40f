package nutanixmachine

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// readRecord works out which VM is this machine's, or may be.
func (p *pass) readRecord(ctx context.Context) error {
	o := p.object
	p.vm = vm.Machine{Name: vmName(o), Owner: o.Namespace + "/" + o.Name, Zone: o.Status.Zone, Host: p, Memory: &p.memory.vm}

	// Replacing an object with its manifest loses spec.providerID, and must not cost a second VM.
	onMachine, err := p.machinesProviderID(ctx)
	if err != nil {
		return err
	}
	refusal, refused := o.Annotations[infrav1.RefusedClaimAnnotation]
	if refused {
		onMachine = ""
	}
	own := vm.ParseProviderID(o.Spec.ProviderID)
	p.vm.UUID = cmp.Or(own, o.Status.VMUUID, vm.ParseProviderID(onMachine))
	// A changed provider ID would orphan one VM and put another at risk.
	if was := o.Status.VMUUID; was != "" && p.vm.UUID != was {
		return vm.Invalid("spec.providerID", "it cannot change; set it back to %s%s", infrav1.ProviderIDPrefix, was)
	}
	if p.vm.UUID != "" {
		return nil
	}

	if text, ok := o.Annotations[infrav1.CreateIntentAnnotation]; ok {
		p.vm.Intent = &vm.Intent{}
		if json.Unmarshal([]byte(text), p.vm.Intent) != nil || p.vm.Intent.Token == "" {
			return vm.Invalid("annotation "+infrav1.CreateIntentAnnotation, "it cannot be read; delete any VM named %s that capibridge made, then remove it", p.vm.Name)
		}
		if name := p.vm.Intent.Name; name != "" && name != p.vm.Name && p.machine != nil {
			if p.vm.Intent = nil; o.DeletionTimestamp.IsZero() {
				return vm.Invalid("annotation "+infrav1.CreateIntentAnnotation, "it was copied from machine %s; remove it", name)
			}
		}
		return nil
	}
	if refused && o.DeletionTimestamp.IsZero() {
		return vm.Invalid("spec.providerID", "%s, so the ID was removed; delete this Machine, or give it the ID of its own VM", refusal)
	}
	// CAPX's templates carry a dummy provider ID.
	dummy := p.cloned() && onMachine == ""
	if id := cmp.Or(o.Spec.ProviderID, onMachine); id != "" && !dummy && o.DeletionTimestamp.IsZero() {
		return vm.Invalid("spec.providerID", "%q is not %s and a UUID", id, infrav1.ProviderIDPrefix)
	}
	return nil
}

// keepRecord makes sure that a VM which exists is guarded by the finalizer, and named by the provider ID.
func (p *pass) keepRecord(ctx context.Context) error {
	if p.vm.Record == (vm.Record{}) {
		return nil
	}
	o := p.object
	if controllerutil.ContainsFinalizer(o, infrav1.NutanixMachineFinalizer) && (p.vm.UUID == "" || vm.ParseProviderID(o.Spec.ProviderID) != "") {
		return nil
	}
	return p.replaceRecord(ctx, p.vm.Record)
}

// Save implements vm.Host.
func (p *pass) Save(ctx context.Context, record vm.Record) error {
	old, ok := p.object.Annotations[infrav1.CreateIntentAnnotation]
	if !ok {
		return p.replaceRecord(ctx, record)
	}

	// Core writes to a new NutanixMachine too. A conflict with that must not
	// lose Prism's reply, so the only precondition is the record itself.
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value,omitempty"`
	}
	path := "/metadata/annotations/" + strings.ReplaceAll(infrav1.CreateIntentAnnotation, "/", "~1")
	operations := []operation{{"test", path, old}}
	if record.Intent != nil {
		text, err := json.Marshal(record.Intent)
		if err != nil {
			return err
		}
		operations = append(operations, operation{"replace", path, string(text)})
	} else {
		operations = append(operations, operation{Op: "remove", Path: path}, operation{"add", "/spec/providerID", infrav1.ProviderIDPrefix + record.UUID})
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	reply := &infrav1.NutanixMachine{ObjectMeta: metav1.ObjectMeta{Namespace: p.object.Namespace, Name: p.object.Name}}
	if err := p.Client.Patch(ctx, reply, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return err
	}
	p.wrote(reply)
	return nil
}

func (p *pass) replaceRecord(ctx context.Context, record vm.Record) error {
	next := p.object.DeepCopy()
	controllerutil.AddFinalizer(next, infrav1.NutanixMachineFinalizer)
	if record.Intent != nil {
		text, err := json.Marshal(record.Intent)
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, infrav1.CreateIntentAnnotation, string(text))
	} else if vm.ParseProviderID(next.Spec.ProviderID) == "" {
		next.Spec.ProviderID = infrav1.ProviderIDPrefix + record.UUID
	}
	return p.patch(ctx, next)
}

// patch fails if the object has changed since it was read.
func (p *pass) patch(ctx context.Context, next *infrav1.NutanixMachine) error {
	if err := p.Client.Patch(ctx, next, client.MergeFromWithOptions(p.object, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	p.wrote(next)
	return nil
}
