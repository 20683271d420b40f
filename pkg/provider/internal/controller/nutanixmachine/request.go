package nutanixmachine

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

const kubeconfigSuffix = "-kubeconfig"

// Request implements vm.Host.
func (s *scope) Request(ctx context.Context) (vm.Request, error) {
	req := vm.Request{
		Name:              s.vm.Name,
		Spec:              &s.nutanixMachine.Spec,
		FailureDomain:     s.machine.Spec.FailureDomain,
		ClusterID:         cmp.Or(s.machine.Labels[names.MAPIClusterLabel], s.cluster.Name),
		OpenShift:         s.machine.Labels[names.MAPIClusterLabel] != "",
		CreateIfMissing:   s.nutanixCluster.Spec.CreateIfMissing,
		KubernetesVersion: s.machine.Spec.Version,
		UserDataSecret:    ptr.Deref(s.machine.Spec.Bootstrap.DataSecretName, ""),
		Windows:           s.machine.Labels[names.MAPIOSLabel] == "Windows",
	}
	var err error
	if req.Placement, err = s.Config.Placement(ctx, s.nutanixCluster, req.FailureDomain); err != nil {
		return req, err
	}

	switch ref := req.Spec.BootstrapRef; {
	case ref == nil:
	case ref.Name == "":
		return req, vm.Invalid("spec.bootstrapRef.name", "give a name")
	case ref.Kind == infrav1.BootstrapRefKindImage:
		return req, nil
	case ref.Kind != infrav1.BootstrapRefKindSecret:
		return req, vm.Invalid("spec.bootstrapRef.kind", "%q is neither Secret nor Image", ref.Kind)
	case cmp.Or(ref.Namespace, s.nutanixMachine.Namespace) != s.nutanixMachine.Namespace:
		return req, vm.Invalid("spec.bootstrapRef.namespace", "must be unset or the NutanixMachine's own namespace")
	default:
		req.UserDataSecret = ref.Name
	}
	if req.UserDataSecret == "" {
		return req, vm.Waiting(infrav1.WaitingForBootstrapDataReason, account.IdleSlot, "the Machine's spec.bootstrap.dataSecretName is not set yet")
	}
	// It has the key that user data has, and whoever chooses the image can read a VM's user data.
	if strings.HasSuffix(req.UserDataSecret, kubeconfigSuffix) {
		return req, vm.Invalid("user data", "Secret %s is named as a Cluster's kubeconfig, which no VM is given", req.UserDataSecret)
	}
	req.UserData, err = s.Config.UserData(ctx, client.ObjectKey{Namespace: s.nutanixMachine.Namespace, Name: req.UserDataSecret})
	return req, err
}
