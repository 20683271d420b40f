package invariants

import (
	"fmt"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/sandbox"
)

// watched maps each CRD's name to its kind.
var watched = map[string]client.Object{
	"machines.machine.openshift.io":                     &mapiv1beta1.Machine{},
	"machinesets.machine.openshift.io":                  &mapiv1beta1.MachineSet{},
	"clusteroperators.config.openshift.io":              &configv1.ClusterOperator{},
	"machines.cluster.x-k8s.io":                         &clusterv1.Machine{},
	"machinedeployments.cluster.x-k8s.io":               &clusterv1.MachineDeployment{},
	"nutanixmachines.infrastructure.cluster.x-k8s.io":   &infrav1.NutanixMachine{},
	"nutanixclusters.infrastructure.cluster.x-k8s.io":   &infrav1.NutanixCluster{},
	"nutanixpreflights.infrastructure.cluster.x-k8s.io": &infrav1.NutanixPreflight{},
	"handovers.capibridge.openshift.io":                 &bridgev1.Handover{},
	"machinerollouts.capibridge.openshift.io":           &bridgev1.MachineRollout{},
	"machinerolloutpolicies.capibridge.openshift.io":    &bridgev1.MachineRolloutPolicy{},
	"capibridges.capibridge.openshift.io":               &bridgev1.CAPIBridge{},
}

// watchObjects follows events and Nodes, and each watched kind from the moment that its CRD exists.
func (w *Watcher) watchObjects() error {
	objects, err := cache.New(w.sandbox.Config, cache.Options{Scheme: sandbox.Scheme, DefaultTransform: cache.TransformStripManagedFields()})
	if err != nil {
		return err
	}
	follow := func(kind client.Object, handler toolscache.ResourceEventHandler) error {
		informer, err := objects.GetInformer(w.ctx, kind, cache.BlockUntilSynced(false))
		if err == nil {
			_, err = informer.AddEventHandler(handler)
		}
		return err
	}
	observer := toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { w.onObject(object, false) },
		UpdateFunc: func(_, object any) { w.onObject(object, false) },
		DeleteFunc: func(object any) { w.onObject(object, true) },
	}
	if err := follow(&corev1.Event{}, observer); err != nil {
		return err
	}

	if err := follow(&corev1.Node{}, toolscache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, after any) { w.onNode(before.(*corev1.Node), after.(*corev1.Node)) },
	}); err != nil {
		return err
	}

	crds := &metav1.PartialObjectMetadata{}
	crds.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	if err := follow(crds, toolscache.ResourceEventHandlerFuncs{AddFunc: func(crd any) {
		if kind, ok := watched[crd.(client.Object).GetName()]; ok {
			go func() {
				// It fails until discovery lists the kind.
				for follow(kind, observer) != nil && sleep(w.ctx, period) {
				}
			}()
		}
	}}); err != nil {
		return err
	}
	w.running.Go(func() { _ = objects.Start(w.ctx) }) // It fails only if started twice.
	return nil
}

func (w *Watcher) onObject(event any, gone bool) {
	if unknown, ok := event.(toolscache.DeletedFinalStateUnknown); ok {
		event = unknown.Obj
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scanObject(event.(client.Object))
	switch object := event.(type) {
	case *mapiv1beta1.Machine:
		w.onMachineAPIMachine(object, gone)
	case *clusterv1.Machine:
		w.onClusterAPIMachine(object, gone)
		w.onPart(part{"Machine", object.Name}, gone)
	case *infrav1.NutanixMachine:
		w.onPart(part{"NutanixMachine", object.Name}, gone)
	case *mapiv1beta1.MachineSet:
		w.history.scaled(machineAPI, object, object.Spec.Replicas)
	case *clusterv1.MachineDeployment:
		w.history.scaled(clusterAPI, object, object.Spec.Replicas)
		w.history.onTemplate(object)
	case *bridgev1.MachineRollout:
		w.causes.rollouts.onRollout(object, gone)
	case *bridgev1.MachineRolloutPolicy:
		w.causes.rollouts.onPace(object.Name, object.Spec.RolloutPace)
	case *bridgev1.Handover:
		w.onHandover(object)
		w.health.onHandover(object, gone)
	}
}

// onHandover checks that only what converts is moved, and that a refusal names a field.
func (w *Watcher) onHandover(handover *bridgev1.Handover) {
	synchronized := meta.FindStatusCondition(handover.Status.Conditions, bridgev1.SynchronizedCondition)
	failed := synchronized != nil && synchronized.Reason == bridgev1.ConversionFailedReason
	if failed && !strings.Contains(synchronized.Message, "spec.") && !strings.Contains(synchronized.Message, "metadata.") {
		w.breach(NothingLost, "%s does not convert, and its condition names no field: %s", handover.Name, synchronized.Message)
	}
	if synchronized != nil && !failed {
		w.history.converted[handover.UID] = true
	}
	if handover.Spec.Phase == bridgev1.PhaseReleasing {
		w.suspect(NothingLost, func() error {
			if !w.history.converted[handover.UID] {
				return fmt.Errorf("%s was handed to Cluster API without ever having converted", handover.Name)
			}
			return nil
		})
	}
}
