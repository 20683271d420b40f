package quantity_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/internal/quantity"
)

// These match the pattern that controller-gen writes, so they can be stored.
var hostile = []string{"1e-999999999", "1E+999999999", "1e1.5", "1e99999999999999999999", strings.Repeat("9", 100_000), "0." + strings.Repeat("0", 100_000) + "1"}

func TestThePatternAllowsRealSizesAndOnlyWhatParses(t *testing.T) {
	g, pattern := NewWithT(t), regexp.MustCompile(quantity.Pattern)
	for _, size := range []string{"16Gi", "16384Mi", "1.5Ti", "17179869184", "16G", "16e9", "1E", ".5Ei", "+1.", "-1e-99", "9e99"} {
		g.Expect(pattern.MatchString(size)).To(BeTrue(), size)
		g.Expect(resource.ParseQuantity(size)).Error().NotTo(HaveOccurred(), size)
	}
	for _, size := range hostile {
		g.Expect(pattern.MatchString(size)).To(BeFalse(), "%.30s", size)
	}
}

// quantities returns, for each quantity in a schema, its pattern and a JSON document with %q in its place.
func quantities(schema *apiextensionsv1.JSONSchemaProps, wrap string) map[string]string {
	if schema.XIntOrString && schema.Pattern != "" {
		return map[string]string{fmt.Sprintf(wrap, "%q"): schema.Pattern}
	}
	found := map[string]string{}
	descend := func(inner *apiextensionsv1.JSONSchemaProps, step string) {
		for document, pattern := range quantities(inner, fmt.Sprintf(wrap, step)) {
			found[document] = pattern
		}
	}
	for name, property := range schema.Properties {
		descend(&property, `{"`+name+`":%s}`)
	}
	if schema.Items != nil {
		descend(schema.Items.Schema, "[%s]")
	}
	if more := schema.AdditionalProperties; more != nil && more.Schema != nil {
		descend(more.Schema, `{"memory":%s}`)
	}
	return found
}

func TestEveryQuantityOfEveryKindIsBoundedAndReadSafely(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(infrav1.AddToScheme(scheme)).To(Succeed())
	g.Expect(bridgev1.AddToScheme(scheme)).To(Succeed())
	decoder := serializer.NewCodecFactory(scheme).UniversalDeserializer()

	files, err := filepath.Glob("../../../config/crd/*.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	checked := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		var crd apiextensionsv1.CustomResourceDefinition
		g.Expect(yaml.Unmarshal(text, &crd)).To(Succeed())
		version := crd.Spec.Versions[0]
		for document, pattern := range quantities(version.Schema.OpenAPIV3Schema, "%s") {
			checked++
			g.Expect(pattern).To(Equal(quantity.Pattern), "%s: %s", crd.Name, document)
			// A list, as an informer reads it.
			reread := func(size string) string {
				list := fmt.Sprintf(`{"apiVersion":"%s/%s","kind":%q,"items":[%s]}`, crd.Spec.Group, version.Name, crd.Spec.Names.ListKind, fmt.Sprintf(document, size))
				object, _, err := decoder.Decode([]byte(list), nil, nil)
				g.Expect(err).NotTo(HaveOccurred(), document)
				again, err := json.Marshal(object)
				g.Expect(err).NotTo(HaveOccurred())
				return string(again)
			}
			g.Expect(reread("17Gi")).To(ContainSubstring(`"17Gi"`), document)
			for _, size := range hostile {
				g.Expect(reread(size)).To(Equal(reread("0")), "%s with %.30s", document, size)
			}
		}
	}
	g.Expect(checked).To(BeNumerically(">=", 10))
}

func TestTheRestOfTheObjectIsKept(t *testing.T) {
	g := NewWithT(t)
	var m infrav1.NutanixMachine
	g.Expect(json.Unmarshal([]byte(`{"metadata":{"generation":9007199254740993,"labels":{"memorySize":"1e-999999999"}},
		"spec":{"memorySize":"1e-999999999","systemDiskSize":128849018880}}`), &m)).To(Succeed())
	g.Expect(m.Generation).To(BeEquivalentTo(9007199254740993))
	g.Expect(m.Labels).To(HaveKeyWithValue("memorySize", "1e-999999999"))
	g.Expect(m.Spec.MemorySize.IsZero()).To(BeTrue())
	g.Expect(m.Spec.SystemDiskSize.Value()).To(BeEquivalentTo(120 << 30))
}
