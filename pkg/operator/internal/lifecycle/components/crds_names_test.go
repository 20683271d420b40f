package components

import (
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func TestNoCRDTakesAShortNameFromTheMachineAPI(t *testing.T) {
	var short []string
	for _, crd := range all[*apiextensionsv1.CustomResourceDefinition](Settings{}) {
		short = append(short, crd.Spec.Names.ShortNames...)
	}
	NewWithT(t).Expect(short).To(And(ContainElement("md"), Not(ContainElement(BeElementOf("mhc", "mhcs")))))
}
