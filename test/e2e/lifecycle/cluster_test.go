// Package lifecycle_test follows the operator from its install to its removal.
package lifecycle_test

import (
	"fmt"
	"regexp"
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
	inOperator = "--namespace=" + names.OperatorNamespace
	inMachines = "--namespace=" + names.MachineNamespace
	ours       = "--selector=app.kubernetes.io/managed-by=capibridge-operator"
)

type cluster struct{ *e2e.Cluster }

// reports waits for conditions such as "Degraded=True/OperandUnavailable", on
// the CAPIBridge and, where it has that condition, on the ClusterOperator.
func (c cluster) reports(t *testing.T, wanted ...string) *bridgev1.CAPIBridge {
	t.Helper()
	config, operator := &bridgev1.CAPIBridge{}, &configv1.ClusterOperator{}
	c.Eventually(t, "the operator reports "+strings.Join(wanted, ", "), func() error {
		if err := c.Client.Get(t.Context(), client.ObjectKey{Name: names.Config}, config); err != nil {
			return err
		}
		if err := c.Client.Get(t.Context(), client.ObjectKey{Name: names.ClusterOperator}, operator); err != nil {
			return err
		}
		if config.Status.ObservedGeneration != config.Generation || len(operator.Status.Conditions) != 4 {
			return fmt.Errorf("the status is not current")
		}
		for _, want := range wanted {
			kind, rest, _ := strings.Cut(want, "=")
			status, reason, _ := strings.Cut(rest, "/")
			condition := meta.FindStatusCondition(config.Status.Conditions, kind)
			if condition == nil || string(condition.Status) != status || reason != "" && !slices.Contains(strings.Split(condition.Reason, "_"), reason) {
				return fmt.Errorf("%s is %v", kind, condition)
			}
			for _, same := range operator.Status.Conditions {
				if string(same.Type) == kind && (string(same.Status) != status || same.Reason != condition.Reason || same.Message != condition.Message) {
					return fmt.Errorf("the ClusterOperator has %v, and the CAPIBridge %v", same, condition)
				}
			}
		}
		return nil
	})
	return config
}

func (c cluster) healthy(t *testing.T) *bridgev1.CAPIBridge {
	t.Helper()
	config := c.reports(t, "Available=True/AsExpected", "Progressing=False/AsExpected", "Degraded=False/AsExpected", "Upgradeable=True/AsExpected")
	c.DoctorFinds(t)
	return config
}

func (c cluster) configure(t *testing.T, spec string) {
	t.Helper()
	c.OC(t, "patch", "capibridge", "cluster", "--type=merge", "-p", `{"spec":`+spec+`}`)
}

// prints waits until oc succeeds and prints exactly the text.
func (c cluster) prints(t *testing.T, want string, args ...string) {
	t.Helper()
	c.Eventually(t, fmt.Sprintf("oc %s prints %q", strings.Join(args, " "), want), func() error {
		if result := c.Run(t, "oc", args...); result.ExitCode != 0 || strings.TrimSpace(result.Stdout) != want {
			return fmt.Errorf("it prints %q %s", result.Stdout, result.Stderr)
		}
		return nil
	})
}

func (c cluster) migrate(t *testing.T) {
	t.Helper()
	c.prints(t, "True", "get", "handover", "worker", inMachines, `-o=jsonpath={.status.conditions[?(@.type=="Migratable")].status}`)
	c.OC(t, "capi", "migrate", "worker")
}

// waitUntilReconciled waits until each of a component's named controllers has
// finished a reconcile in its present process, and has no other queued or under way.
func (c cluster) waitUntilReconciled(t *testing.T, component string, controllers ...string) {
	t.Helper()
	c.Eventually(t, component+" has reconciled everything", func() error {
		metrics, err := c.Sandbox.Metrics(t.Context(), component)
		if err != nil {
			return err
		}
		for _, controller := range controllers {
			aboveZero := func(metric, moreLabels string) bool {
				return regexp.MustCompile(`(?m)^` + metric + `\{controller="` + controller + `"` + moreLabels + `\} [1-9]`).MatchString(metrics)
			}
			if !aboveZero("controller_runtime_reconcile_total", `,result="(success|requeue_after)"`) {
				return fmt.Errorf("the controller %s has finished no reconcile", controller)
			}
			if aboveZero("workqueue_depth", ".*") || aboveZero("controller_runtime_active_workers", "") {
				return fmt.Errorf("the controller %s is busy", controller)
			}
		}
		return nil
	})
}
