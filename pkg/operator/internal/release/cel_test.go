package release

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/capibridge/capibridge/pkg/operator/internal/migration/admission"
)

func TestWrapCEL(t *testing.T) {
	NewWithT(t).Expect(wrapCEL(`!(request.operation == 'DELETE' && (object.metadata.name == "a && \" || b" || object.spec.replicas > 100000000000))`)).To(Equal(
		`!(
  request.operation == 'DELETE' &&
  (
    object.metadata.name == "a && \" || b" ||
    object.spec.replicas > 100000000000
  )
)`))
}

// The integration tests load the wrapped policies, so those must be the ones that are installed.
func TestWrappingChangesOnlyWhiteSpace(t *testing.T) {
	g := NewWithT(t)
	unwrap := func(wrapped string) string {
		var lines []string
		for line := range strings.Lines(wrapped) {
			lines = append(lines, strings.TrimSpace(line))
		}
		return strings.NewReplacer("(\n", "(", "\n)", ")", "\n", " ").Replace(strings.Join(lines, "\n"))
	}
	var expressions []string
	for _, object := range admission.Objects() {
		if p, ok := object.(*admissionv1.ValidatingAdmissionPolicy); ok {
			for _, c := range p.Spec.MatchConditions {
				expressions = append(expressions, c.Expression)
			}
			for _, v := range p.Spec.Validations {
				expressions = append(expressions, v.Expression, v.MessageExpression)
			}
		}
	}
	g.Expect(expressions).NotTo(BeEmpty())
	for _, expression := range expressions {
		g.Expect(unwrap(wrapCEL(expression))).To(Equal(unwrap(expression)))
	}
}
