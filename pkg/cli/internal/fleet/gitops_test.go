package fleet

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

func TestTheGitOpsCheckNamesTheOwner(t *testing.T) {
	const instance = "app.kubernetes.io/instance"
	for want, sign := range map[string]metav1.ObjectMeta{
		"Argo CD (annotation argocd.argoproj.io/tracking-id)": {Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "x"}},
		"Argo CD (label " + instance + ")":                    {Labels: map[string]string{instance: "x"}},
		"Argo CD (field manager argocd-controller)":           {ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "argocd-controller"}}},
		"Flux (Kustomization machines)":                       {Labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "machines"}},
		"Flux (HelmRelease machines)":                         {Labels: map[string]string{"helm.toolkit.fluxcd.io/name": "machines", instance: "x"}},
		"Hive (MachinePool apps)":                             {Labels: map[string]string{"hive.openshift.io/managed": "true", "hive.openshift.io/machine-pool": "apps"}},
		"Hive (label hive.openshift.io/managed)":              {Labels: map[string]string{"hive.openshift.io/managed": "true"}},
	} {
		g := NewWithT(t)
		check, rules := CheckGitOps(&Subject{Subject: bridgev1.Subject{Kind: "MachineSet", Name: "worker"}, Object: &mapiv1beta1.MachineSet{ObjectMeta: sign}})
		g.Expect(check).To(And(HaveField("Result", bridgev1.CheckWarning), HaveField("Message", HavePrefix(want))))
		if want[:len(argoCD)] != argoCD {
			g.Expect(rules).To(BeEmpty())
			continue
		}
		g.Expect(rules).To(MatchYAML(`spec:
  ignoreDifferences:
  - {group: machine.openshift.io, kind: MachineSet, namespace: openshift-machine-api, name: worker, jsonPointers: [/spec/replicas]}
  syncPolicy: {syncOptions: [RespectIgnoreDifferences=true]}`), "a commit must still be able to ask for a migration")
	}
}

func TestARequestIsDeclaredByWhoeverAppliesIt(t *testing.T) {
	const key = names.AuthoritativeAPIAnnotation
	g, argo := NewWithT(t), map[string]string{"app.kubernetes.io/instance": "x"}
	owner := func(manager, operation, fields string) (entry metav1.ManagedFieldsEntry) {
		g.Expect(json.Unmarshal([]byte(`{"manager": "`+manager+`", "operation": "`+operation+`", "fieldsV1": `+fields+`}`), &entry)).To(Succeed())
		return entry
	}
	const annotation = `{"f:metadata": {"f:annotations": {".": {}, "f:` + key + `": {}}}}`
	byCommand, byHand, bySync := owner(FieldManager, "Update", annotation), owner("kubectl-annotate", "Update", annotation), owner("git", "Apply", annotation)
	ofField := owner("git", "Apply", `{"f:spec": {"f:authoritativeAPI": {}}}`)
	for _, test := range []struct {
		request, want string
		object        metav1.ObjectMeta
	}{
		{key, "", metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{byHand}}},
		{key, "", metav1.ObjectMeta{Labels: argo, ManagedFields: []metav1.ManagedFieldsEntry{byCommand, ofField}}},
		{key, "Argo CD (label app.kubernetes.io/instance)", metav1.ObjectMeta{Labels: argo, ManagedFields: []metav1.ManagedFieldsEntry{byCommand, bySync}}},
		{key, "the manifest that git applies", metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{bySync}}},
		{AuthorityField, "the manifest that git applies", metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{ofField}}},
		{key, "the manifest that was last applied", metav1.ObjectMeta{
			Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: `{"metadata": {"annotations": {"` + key + `": "ClusterAPI"}}}`},
		}},
	} {
		g.Expect(DeclaredBy(&test.object, test.request)).To(Equal(test.want))
	}
}
