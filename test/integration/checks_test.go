package integration_test

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/integration/standin"
	"github.com/capibridge/capibridge/test/sandbox"
)

const mistypedImage = standin.MissingImage + "rhcos"

func (s set) useImage(name string) {
	s.t.Helper()
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		config, err := sandbox.ProviderSpec(&ms.Spec.Template.Spec)
		s.must(err)
		config.Image = mapiv1.NutanixResourceIdentifier{Type: mapiv1.NutanixIdentifierName, Name: &name}
		sandbox.SetProviderSpec(&ms.Spec.Template.Spec, config)
	})
}

// checked waits for the Handover's one check to have a result, and a text in its message.
func (s set) checked(result bridgev1.CheckResult, text string) {
	s.t.Helper()
	s.eventually("the check is "+string(result), func() error {
		if checks := s.handover().Status.Checks; len(checks) != 1 || checks[0].Result != result || !strings.Contains(checks[0].Message, text) {
			return fmt.Errorf("the checks are %v", checks)
		}
		return nil
	})
}

func (s set) preflight() *infrav1.NutanixPreflight { return get[infrav1.NutanixPreflight](s, s.name) }

func (s set) askForDetach() {
	s.t.Helper()
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, names.DetachAnnotation, "true")
	})
}

func theChecksGoOn(t *testing.T, c *cluster) {
	s := newSet(t, c, "checked", 1)
	s.moveTo(toCAPI)
	s.checked(bridgev1.CheckPassed, "")
	s.must(is("the Secret that is checked", s.preflight().Spec.DataSecretName, names.DefaultUserDataSecret))

	s.useImage(mistypedImage)
	edited := s.mapiSet().Generation
	s.eventually("the new template fails", func() error {
		status := s.handover().Status
		if len(status.Checks) == 0 || status.SubjectGeneration >= edited && status.Checks[0].Result == bridgev1.CheckPassed {
			t.Fatalf("The checks of template %s are %v", status.TemplateName, status.Checks)
		}
		return is("the result", status.Checks[0].Result, bridgev1.CheckFailed)
	})
	s.grow()

	first := s.preflight()
	s.must(c.client.Delete(background, first))
	s.eventually("the question is put again", func() error { return c.client.Get(background, key(s.name), first) })
	s.askForDetach()
	s.isPool()
	s.checked(bridgev1.CheckFailed, mistypedImage)
	mistyped := get[infrav1.NutanixMachineTemplate](s, s.preflight().Spec.TemplateName)
	s.resize("24Gi")
	s.checked(bridgev1.CheckPassed, "")

	// With no Handover left to clean up, the preflight still goes with the pool.
	update(s, s.name, func(d *clusterv1.MachineDeployment) {
		d.Spec.Rollout.Strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
	})
	s.eventually("the bridge lets go", func() error { return s.gone(&bridgev1.Handover{ObjectMeta: named(s.name)}) })
	s.must(is("the preflight", s.preflight().UID, first.UID))
	s.must(c.client.Delete(background, s.deployment()))
	s.waitUntilGone()
	for _, name := range []string{mistyped.Name, s.name + "-24gi"} {
		s.must(client.IgnoreNotFound(c.client.Delete(background, &infrav1.NutanixMachineTemplate{ObjectMeta: named(name)})))
	}
}

func theChecksCostNothingAndStopNothing(t *testing.T, c *cluster) {
	s := newSet(t, c, "quiet", 1)
	s.moveTo(toCAPI)
	s.useImage(mistypedImage)
	s.checked(bridgev1.CheckFailed, mistypedImage)

	// A pass that writes the checks back has looked. An earlier one may still be at work, so this takes a few tries.
	s.eventually("a steady pass only reports", func() error {
		var requests []string
		lift := c.operator.inject(t, func(r *http.Request) fault {
			if strings.Contains(r.URL.Path, "/namespaces/"+names.MachineNamespace+"/") {
				requests = append(requests, r.Method+" "+path.Base(r.URL.Path))
			}
			return noFault
		})
		s.must(c.client.Status().Patch(background, s.handover(), client.RawPatch(types.MergePatchType, []byte(`{"status":{"checks":null}}`))))
		s.checked(bridgev1.CheckFailed, mistypedImage)
		lift()
		return is("the operator's requests", slices.Compact(requests), []string{"PATCH status"})
	})

	lift := c.operator.inject(t, func(r *http.Request) fault {
		if isWrite(r) && strings.Contains(r.URL.Path, "/nutanixpreflights") {
			return failBefore
		}
		return noFault
	})
	s.must(c.client.Delete(background, s.preflight()))
	s.checked(bridgev1.CheckPending, "the provider cannot be asked")
	s.grow()
	s.askForDetach()
	s.isPool()
	lift()
	s.scaleDeployment(1)
	s.checked(bridgev1.CheckFailed, mistypedImage)

	template := get[infrav1.NutanixMachineTemplate](s, s.preflight().Spec.TemplateName)
	s.must(errors.Join(c.client.Delete(background, s.deployment()), client.IgnoreNotFound(c.client.Delete(background, template))))
}
