package nutanixmachine

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// readRecord works out which VM is this machine's, or may be.
func (s *scope) readRecord(ctx context.Context) error {
	o := s.nutanixMachine
	s.vm = vm.Machine{Name: vmName(o), Origin: vm.Origin{Owner: o.Namespace + "/" + o.Name}, Host: s, Memory: &s.memory.vm}

	// Replacing an object with its manifest loses spec.providerID, and must not cost a second VM.
	onMachine, err := s.machinesProviderID(ctx)
	if err != nil {
		return err
	}
	refusal, refused := o.Annotations[infrav1.RefusedClaimAnnotation]
	if refused {
		onMachine, s.memory.saved = "", vm.Record{}
	}
	own := vm.ParseProviderID(o.Spec.ProviderID)
	s.vm.UUID = cmp.Or(own, o.Status.VMUUID, vm.ParseProviderID(onMachine), s.memory.saved.UUID)
	// A changed provider ID would orphan one VM and put another at risk.
	if was := o.Status.VMUUID; was != "" && s.vm.UUID != was {
		return vm.Invalid("spec.providerID", "it cannot change; set it back to %s%s", infrav1.ProviderIDPrefix, was)
	}
	if s.vm.UUID != "" {
		s.vm.Made = o.Annotations[infrav1.CreatedVMAnnotation] == s.vm.UUID
		return nil
	}

	if text, ok := o.Annotations[infrav1.CreateIntentAnnotation]; ok {
		s.vm.Intent = &vm.Intent{}
		if json.Unmarshal([]byte(text), s.vm.Intent) != nil || s.vm.Intent.Token == "" {
			return vm.Invalid("annotation "+infrav1.CreateIntentAnnotation, "it cannot be read; delete any VM named %s that capibridge made, then remove it", s.vm.Name)
		}
		if name := s.vm.Intent.Name; name != "" && name != s.vm.Name && s.machine != nil {
			if s.vm.Intent = nil; o.DeletionTimestamp.IsZero() {
				return vm.Invalid("annotation "+infrav1.CreateIntentAnnotation, "it was copied from machine %s; remove it", name)
			}
		}
		return nil
	}
	if s.vm.Intent = s.memory.saved.Intent; s.vm.Intent != nil {
		return nil
	}
	if refused && o.DeletionTimestamp.IsZero() {
		return vm.Invalid("spec.providerID", "%s, so the ID was removed; delete this Machine, or give it the ID of its own VM", refusal)
	}
	// CAPX's templates carry a dummy provider ID.
	dummy := s.clonedFromTemplate() && onMachine == ""
	if id := cmp.Or(o.Spec.ProviderID, onMachine); id != "" && !dummy && o.DeletionTimestamp.IsZero() {
		return vm.Invalid("spec.providerID", "%q is not %s and a UUID", id, infrav1.ProviderIDPrefix)
	}
	return nil
}

// keepRecord makes sure that a VM which exists is guarded by the finalizer, and named by the provider ID.
func (s *scope) keepRecord(ctx context.Context) error {
	if s.vm.Record == (vm.Record{}) {
		return nil
	}
	o := s.nutanixMachine
	if controllerutil.ContainsFinalizer(o, infrav1.NutanixMachineFinalizer) && (s.vm.UUID == "" || vm.ParseProviderID(o.Spec.ProviderID) != "") {
		return nil
	}
	return s.replaceRecord(ctx, s.vm.Record)
}

// Save implements vm.Host.
func (s *scope) Save(ctx context.Context, record vm.Record) error {
	if err := s.storeRecord(ctx, record); err != nil {
		return err
	}
	s.memory.saved = record
	return nil
}

func (s *scope) storeRecord(ctx context.Context, record vm.Record) error {
	old, ok := s.nutanixMachine.Annotations[infrav1.CreateIntentAnnotation]
	if !ok {
		return s.replaceRecord(ctx, record)
	}

	// Core writes to a new NutanixMachine too. A conflict with that must not
	// lose Prism's reply, so the only precondition is the record itself.
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value,omitempty"`
	}
	path := annotationPath(infrav1.CreateIntentAnnotation)
	operations := []operation{{"test", path, old}}
	if record.Intent != nil {
		text, err := json.Marshal(record.Intent)
		if err != nil {
			return err
		}
		operations = append(operations, operation{"replace", path, string(text)})
	} else {
		operations = append(operations, operation{Op: "remove", Path: path}, operation{"add", "/spec/providerID", infrav1.ProviderIDPrefix + record.UUID})
		if record.Made {
			operations = slices.Insert(operations, 1, operation{"add", annotationPath(infrav1.CreatedVMAnnotation), record.UUID})
		}
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	reply := &infrav1.NutanixMachine{ObjectMeta: metav1.ObjectMeta{Namespace: s.nutanixMachine.Namespace, Name: s.nutanixMachine.Name}}
	if err := s.Client.Patch(ctx, reply, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return err
	}
	s.wrote(reply)
	return nil
}

func annotationPath(key string) string {
	return "/metadata/annotations/" + strings.ReplaceAll(key, "/", "~1")
}

func (s *scope) replaceRecord(ctx context.Context, record vm.Record) error {
	next := s.nutanixMachine.DeepCopy()
	controllerutil.AddFinalizer(next, infrav1.NutanixMachineFinalizer)
	if record.Intent != nil {
		text, err := json.Marshal(record.Intent)
		if err != nil {
			return err
		}
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, infrav1.CreateIntentAnnotation, string(text))
	} else if vm.ParseProviderID(next.Spec.ProviderID) == "" {
		next.Spec.ProviderID = infrav1.ProviderIDPrefix + record.UUID
		delete(next.Annotations, infrav1.CreateIntentAnnotation)
		if record.Made {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, infrav1.CreatedVMAnnotation, record.UUID)
		}
	}
	return s.patch(ctx, next)
}

// patch fails if the object has changed since it was read.
func (s *scope) patch(ctx context.Context, next *infrav1.NutanixMachine) error {
	if err := s.Client.Patch(ctx, next, client.MergeFromWithOptions(s.nutanixMachine, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	s.wrote(next)
	return nil
}
