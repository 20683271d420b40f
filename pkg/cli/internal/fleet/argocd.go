package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

const argoCDRules = `spec:
  ignoreDifferences:
  - group: machine.openshift.io
    kind: %s
    namespace: %s
    name: %s
    jsonPointers:
    - %s
  syncPolicy:
    syncOptions:
    - RespectIgnoreDifferences=true
`

// CheckArgoCD returns, if Argo CD seems to manage the subject, the rules that
// keep it from reverting what the bridge and this command write.
func CheckArgoCD(s *Subject) (bridgev1.Check, string) {
	sign := ArgoCDSign(s.Object)
	if sign == "" {
		return bridgev1.Check{Name: "GitOps", Result: bridgev1.CheckPassed, Message: "no sign of Argo CD"}, ""
	}
	pointers := []string{"/spec/authoritativeAPI", "/metadata/annotations/" + strings.ReplaceAll(names.AuthoritativeAPIAnnotation, "/", "~1")}
	if s.Kind == bridgev1.SubjectMachineSet {
		pointers = append([]string{"/spec/replicas"}, pointers...)
	}
	return bridgev1.Check{
		Name: "GitOps", Result: bridgev1.CheckWarning,
		Message: fmt.Sprintf("Argo CD seems to manage it (%s), and a sync would undo scaling or the request to migrate", sign),
		Fix:     "add the ignoreDifferences rules that 'oc capi plan' prints to its Application, or keep those fields current in Git",
	}, fmt.Sprintf(argoCDRules, s.Kind, names.MachineNamespace, s.Name, strings.Join(pointers, "\n    - "))
}

// ArgoCDSign names what shows that Argo CD manages an object, or returns "".
func ArgoCDSign(object client.Object) string {
	const prefix = "argocd.argoproj.io/"
	for _, key := range slices.Sorted(maps.Keys(object.GetAnnotations())) {
		if strings.HasPrefix(key, prefix) {
			return "annotation " + key
		}
	}
	for _, key := range slices.Sorted(maps.Keys(object.GetLabels())) {
		if strings.HasPrefix(key, prefix) || key == "app.kubernetes.io/instance" {
			return "label " + key
		}
	}
	for _, entry := range object.GetManagedFields() {
		if strings.HasPrefix(entry.Manager, "argocd") {
			return "field manager " + entry.Manager
		}
	}
	return ""
}
