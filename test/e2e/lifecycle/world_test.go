// Package lifecycle_test follows the operator from its install to its removal.
package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

const (
	inHome     = "--namespace=" + names.OperatorNamespace
	inMachines = "--namespace=" + names.MachineNamespace
	ours       = "--selector=app.kubernetes.io/managed-by=capibridge-operator"
)

type world struct{ *e2e.Cluster }

// reports waits for conditions such as "Degraded=True/OperandUnavailable", on
// the CAPIBridge and, where it has that condition, on the ClusterOperator.
func (w world) reports(t *testing.T, wanted ...string) *bridgev1.CAPIBridge {
	t.Helper()
	config, operator := &bridgev1.CAPIBridge{}, &configv1.ClusterOperator{}
	w.Eventually(t, "the operator reports "+strings.Join(wanted, ", "), func() error {
		if err := w.Client.Get(t.Context(), client.ObjectKey{Name: names.Config}, config); err != nil {
			return err
		}
		if err := w.Client.Get(t.Context(), client.ObjectKey{Name: names.ClusterOperator}, operator); err != nil {
			return err
		}
		if config.Status.ObservedGeneration != config.Generation || len(operator.Status.Conditions) != 4 {
			return fmt.Errorf("the status is not current")
		}
		for _, want := range wanted {
			kind, rest, _ := strings.Cut(want, "=")
			status, reason, _ := strings.Cut(rest, "/")
			c := meta.FindStatusCondition(config.Status.Conditions, kind)
			if c == nil || string(c.Status) != status || reason != "" && !slices.Contains(strings.Split(c.Reason, "_"), reason) {
				return fmt.Errorf("%s is %v", kind, c)
			}
			for _, same := range operator.Status.Conditions {
				if string(same.Type) == kind && (string(same.Status) != status || same.Reason != c.Reason || same.Message != c.Message) {
					return fmt.Errorf("the ClusterOperator has %v, and the CAPIBridge %v", same, c)
				}
			}
		}
		return nil
	})
	return config
}

func (w world) healthy(t *testing.T) *bridgev1.CAPIBridge {
	t.Helper()
	return w.reports(t, "Available=True/AsExpected", "Progressing=False/AsExpected", "Degraded=False/AsExpected", "Upgradeable=True/AsExpected")
}

func (w world) configure(t *testing.T, spec string) {
	t.Helper()
	w.OC(t, "patch", "capibridge", "cluster", "--type=merge", "-p", `{"spec":`+spec+`}`)
}

// prints waits until oc succeeds and prints exactly the text.
func (w world) prints(t *testing.T, want string, args ...string) {
	t.Helper()
	w.Eventually(t, fmt.Sprintf("oc %s prints %q", strings.Join(args, " "), want), func() error {
		if result := w.Run(t, "oc", args...); result.ExitCode != 0 || strings.TrimSpace(result.Stdout) != want {
			return fmt.Errorf("it prints %q %s", result.Stdout, result.Stderr)
		}
		return nil
	})
}

func (w world) migrate(t *testing.T) {
	t.Helper()
	w.prints(t, "True", "get", "handover", "worker", inMachines, `-o=jsonpath={.status.conditions[?(@.type=="Migratable")].status}`)
	w.OC(t, "capi", "migrate", "worker")
}
