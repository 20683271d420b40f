package release

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/capibridge/capibridge/pkg/operator/internal/migration/admission"
)

const admissionFolder = "config/admission"

// admissionPolicies returns a file for each admission policy, with its binding. The
// operator installs the policies itself: these copies are for people to read and
// diff, and for the integration tests to load.
func admissionPolicies() Files {
	files := Files{}
	for _, object := range admission.Objects() {
		if p, ok := object.(*admissionv1.ValidatingAdmissionPolicy); ok {
			object = withWrappedCEL(p)
		}
		name, document := admissionFolder+"/"+object.GetName()+".yaml", string(objectYAML(object))
		if files[name] != nil {
			document = "---\n" + strings.TrimPrefix(document, header)
		}
		files[name] = append(files[name], document...)
	}
	return files
}

func withWrappedCEL(p *admissionv1.ValidatingAdmissionPolicy) *admissionv1.ValidatingAdmissionPolicy {
	p = p.DeepCopy()
	for i, c := range p.Spec.MatchConditions {
		p.Spec.MatchConditions[i].Expression = wrapCEL(c.Expression)
	}
	for i, v := range p.Spec.Variables {
		p.Spec.Variables[i].Expression = wrapCEL(v.Expression)
	}
	for i, v := range p.Spec.Validations {
		p.Spec.Validations[i].Expression, p.Spec.Validations[i].MessageExpression = wrapCEL(v.Expression), wrapCEL(v.MessageExpression)
	}
	return p
}
