package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox/controlplane"
	"github.com/capibridge/capibridge/test/sandbox/loopback"
	"github.com/capibridge/capibridge/test/sandbox/process"
)

// autoscalerName is that of its service account, its roles, its Lease and its log.
const autoscalerName = "cluster-autoscaler"

// Autoscaler is a build of OpenShift's cluster autoscaler. It scales the MachineSets that
// have the two annotations of a MachineAutoscaler, for which the sandbox has no controller.
type Autoscaler struct {
	Path string
	// CloudProvider is "openshift" if empty, as in OpenShift 5.0. Builds of 4.22 and before have only "clusterapi".
	CloudProvider string
}

// startAutoscaler runs it as cluster-autoscaler-operator would on Nutanix.
func (s *Sandbox) startAutoscaler(ctx context.Context) error {
	a := s.options.Autoscaler
	if a.Path == "" {
		return nil
	}
	if !s.options.runsMachineAPI() {
		return fmt.Errorf("the autoscaler scales only MachineSets, and %w", errNoMachineAPI)
	}
	for _, object := range autoscalerAccess() {
		if err := s.Client.Create(ctx, object); err != nil {
			return err
		}
	}
	config, err := s.ServiceAccount(ctx, names.MachineNamespace, autoscalerName)
	if err != nil {
		return err
	}
	kubeconfig := s.stateFile(autoscalerName + ".kubeconfig")
	port, err := s.ports.Port()
	if err := errors.Join(err, controlplane.WriteKubeconfig(kubeconfig, config, names.MachineNamespace)); err != nil {
		return err
	}
	s.autoscaler, err = process.Start(process.Spec{
		Path: a.Path, Log: s.LogFile(autoscalerName),
		Env: []string{"CAPI_SCALE_ZERO_DEFAULT_ARCH=" + runtime.GOARCH, "OPENSHIFT_CLUSTERAPI_DISABLE=true"},
		Args: []string{
			// The operator always gives these.
			"--logtostderr", "--record-duplicated-events", "--cloud-provider=" + cmp.Or(a.CloudProvider, "openshift"), "--namespace=" + names.MachineNamespace,
			"--leader-elect-lease-duration=137s", "--leader-elect-renew-deadline=107s", "--leader-elect-retry-period=26s",
			"--max-bulk-soft-taint-count=0", "--kube-api-content-type=application/json",
			// It gives these for a ClusterAutoscaler with logVerbosity 4, and every wait of scaleDown at 10s.
			"--scale-down-enabled=true", "--scale-down-delay-after-add=10s", "--scale-down-delay-after-delete=10s",
			"--scale-down-delay-after-failure=10s", "--scale-down-unneeded-time=10s", "--v=4",
			// A pod needs neither of these.
			"--kubeconfig=" + kubeconfig, "--address=" + loopback.Address(port),
		},
	})
	if err != nil {
		return fmt.Errorf("starting the autoscaler: %w", err)
	}
	s.onClose(s.autoscaler.Kill)
	return nil
}

func (s *Sandbox) autoscalerErr() error {
	if s.autoscaler == nil {
		return nil
	}
	return s.autoscaler.Err()
}

// autoscalerAccess is what OpenShift grants it on the Default feature set, but for API groups that no longer exist.
func autoscalerAccess() []client.Object {
	rule := func(group, resources, verbs string, only ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs), ResourceNames: only}
	}
	const read = "get list watch"
	global, local := metav1.ObjectMeta{Name: autoscalerName}, metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: autoscalerName}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: local.Namespace, Name: local.Name}}
	return []client.Object{
		&corev1.ServiceAccount{ObjectMeta: local},
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: []rbacv1.PolicyRule{
			rule("", "namespaces pods podtemplates services replicationcontrollers persistentvolumeclaims persistentvolumes", read),
			rule("", "nodes", read+" update"),
			rule("", "events endpoints", "create patch"),
			rule("", "endpoints", "get update", autoscalerName),
			rule("", "pods/eviction", "create"),
			rule("", "pods/status", "update"),
			rule("apps", "daemonsets replicasets statefulsets", read),
			rule("batch", "jobs", read),
			rule("coordination.k8s.io", "leases", "create"),
			rule("coordination.k8s.io", "leases", "get update", autoscalerName),
			rule("machine.openshift.io", "machinedeployments machines machinesets", read+" update"),
			rule("machine.openshift.io", "machinesets/scale", read+" update patch"),
			rule("policy", "poddisruptionbudgets", "list watch"),
			rule("resource.k8s.io", "deviceclasses resourceclaims resourceslices", read),
			rule("storage.k8s.io", "csidrivers csinodes csistoragecapacities storageclasses volumeattachments", read),
		}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: autoscalerName}},
		&rbacv1.Role{ObjectMeta: local, Rules: []rbacv1.PolicyRule{
			rule("", "configmaps", read+" create"),
			rule("", "configmaps", "update delete", autoscalerName+"-status"),
		}},
		&rbacv1.RoleBinding{ObjectMeta: local, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: autoscalerName}},
	}
}
