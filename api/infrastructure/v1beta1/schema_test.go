package v1beta1_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/api/internal/quantity"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/test/reference"
)

const ours = "../../../config/crd"

func read(g *WithT, file string, into any) {
	text, err := os.ReadFile(file)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.Unmarshal(text, into)).To(Succeed())
}

func readCRD(g *WithT, dir, plural string) (crd apiextensionsv1.CustomResourceDefinition, spec apiextensionsv1.JSONSchemaProps) {
	read(g, filepath.Join(dir, "infrastructure.cluster.x-k8s.io_"+plural+".yaml"), &crd)
	g.Expect(crd.Spec.Versions).To(ConsistOf(HaveField("Name", "v1beta1")))
	return crd, crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
}

// faults runs the API server's own pruning, defaulting, schema and CEL on a NutanixMachine's spec.
func faults(t *testing.T, dir string, text []byte) []string {
	g := NewWithT(t)
	_, versioned := readCRD(g, dir, "nutanixmachines")
	var internal apiextensions.JSONSchemaProps
	g.Expect(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&versioned, &internal, nil)).To(Succeed())
	structural, err := schema.NewStructural(&internal)
	g.Expect(err).NotTo(HaveOccurred())
	validator, _, err := validation.NewSchemaValidator(&internal)
	g.Expect(err).NotTo(HaveOccurred())
	text, err = yaml.YAMLToJSON(text)
	g.Expect(err).NotTo(HaveOccurred())
	var spec map[string]any
	g.Expect(utiljson.Unmarshal(text, &spec)).To(Succeed())

	out := pruning.PruneWithOptions(spec, structural, false, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	defaulting.Default(spec, structural)
	celErrors, _ := cel.NewValidator(structural, false, 1e6).Validate(t.Context(), nil, structural, spec, nil, 1e7)
	for _, e := range append(validation.ValidateCustomResource(nil, spec, validator), celErrors...) {
		out = append(out, e.Error())
	}
	return out
}

func TestValidation(t *testing.T) {
	const base, image = "vcpuSockets: 1\nvcpusPerSocket: 1\nmemorySize: 4Gi\nsystemDiskSize: 40Gi\n", "image: {type: name, name: a}\n"
	for rest, want := range map[string]string{
		image + "cluster: {type: uuid, uuid: 537077F6-dfc1-6c80-1541-304818e9e65f}":  "",
		image + "dataDisks: [{diskSize: 1Gi, deviceProperties: {adapterType: PCI}}]": "",
		"imageLookup: {baseOS: rocky}":           "",
		"":                                       "exactly one of image and imageLookup",
		image + "imageLookup: {baseOS: rocky}":   "exactly one of image and imageLookup",
		image + "cluster: {type: uuid, name: a}": "uuid is required",
		image + "cluster: {type: uuid, uuid: xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx}": "cluster.uuid",
		image + "subnet: [{type: name, name: a}, {type: name, name: a}]":            "the same subnet twice",
		image + "dataDisks: [{diskSize: '1e-999999999'}]":                           "dataDisks[0].diskSize",
		image + "bootType: SecureBoot":                                              "bootType",
	} {
		got := faults(t, ours, []byte(base+rest))
		if want == "" {
			NewWithT(t).Expect(got).To(BeEmpty(), rest)
		} else {
			NewWithT(t).Expect(got).To(ContainElement(ContainSubstring(want)), rest)
		}
	}
}

func TestOurKindsAcceptWhatCAPXsAccept(t *testing.T) {
	theirs := reference.Dir(t, "capx-crds")
	for _, plural := range []string{"nutanixclusters", "nutanixfailuredomains", "nutanixmachines", "nutanixmachinetemplates"} {
		g := NewWithT(t)
		ourCRD, ourSpec := readCRD(g, ours, plural)
		theirCRD, theirSpec := readCRD(g, theirs, plural)
		g.Expect(ourCRD.Spec.Names).To(Equal(theirCRD.Spec.Names))
		g.Expect(ourCRD.Labels).To(HaveKeyWithValue("cluster.x-k8s.io/v1beta2", "v1beta1"))
		noStricter(t, plural+".spec", &ourSpec, &theirSpec)
	}
}

func TestOurClusterTemplateAcceptsWhatCAPXsClusterAccepts(t *testing.T) {
	g := NewWithT(t)
	_, theirSpec := readCRD(g, reference.Dir(t, "capx-crds"), "nutanixclusters")
	_, template := readCRD(g, ours, "nutanixclustertemplates")
	ourSpec := template.Properties["template"].Properties["spec"]
	noStricter(t, "nutanixclustertemplates.spec.template.spec", &ourSpec, &theirSpec)
}

func noStricter(t *testing.T, path string, a, b *apiextensionsv1.JSONSchemaProps) {
	complain := func(stricter bool, what string) {
		if stricter {
			t.Errorf("%s: %s", path, what)
		}
	}
	complain(a.Type != b.Type || a.XIntOrString != b.XIntOrString, "the type differs")
	boundedSize := a.XIntOrString && a.Pattern == quantity.Pattern
	complain(a.Pattern != "" && a.Pattern != b.Pattern && b.Format != "uuid" && !boundedSize, "the pattern differs")
	complain(a.Format != "" && a.Format != b.Format, "the format differs")
	complain(len(a.XValidations) > len(b.XValidations), "it has more rules")
	complain(a.Minimum != nil && (b.Minimum == nil || *a.Minimum > *b.Minimum), "the minimum is higher")
	complain(a.Maximum != nil && (b.Maximum == nil || *a.Maximum < *b.Maximum), "the maximum is lower")
	for _, p := range [][2]*int64{{a.MinLength, b.MinLength}, {a.MinItems, b.MinItems}, {a.MinProperties, b.MinProperties}} {
		complain(p[0] != nil && (p[1] == nil || *p[0] > *p[1]), "the least size is higher")
	}
	for _, p := range [][2]*int64{{a.MaxLength, b.MaxLength}, {a.MaxItems, b.MaxItems}} {
		complain(p[0] != nil && (p[1] == nil || *p[0] < *p[1]), "the greatest size is lower")
	}
	complain(len(a.Enum) > 0 && len(b.Enum) == 0, "it is an enum")
	for _, value := range b.Enum {
		complain(!slices.ContainsFunc(a.Enum, func(v apiextensionsv1.JSON) bool { return string(v.Raw) == string(value.Raw) }), string(value.Raw)+" is not allowed")
	}
	if b.Default != nil && !slices.Contains([]string{"0", "false", `""`}, string(b.Default.Raw)) {
		complain(a.Default == nil || string(a.Default.Raw) != string(b.Default.Raw), "the default differs")
	}
	for _, name := range a.Required {
		complain(!slices.Contains(b.Required, name), name+" is required")
	}
	for name, theirs := range b.Properties {
		mine, ok := a.Properties[name]
		if complain(!ok, name+" is missing"); ok {
			noStricter(t, path+"."+name, &mine, &theirs)
		}
	}
	if a.Items != nil && b.Items != nil {
		noStricter(t, path+"[]", a.Items.Schema, b.Items.Schema)
	}
}

func TestOurOutputIsValidForCAPXApartFromOurAdditions(t *testing.T) {
	g := NewWithT(t)
	files, _ := filepath.Glob(filepath.Join(reference.Dir(t, "mapi-output"), "*.machine.yaml"))
	g.Expect(files).NotTo(BeEmpty())
	for _, file := range files {
		var machine mapiv1beta1.Machine
		read(g, file, &machine)
		pair, err := convert.Machine(&machine, convert.Options{})
		g.Expect(err).NotTo(HaveOccurred())
		text, err := yaml.Marshal(pair.NutanixMachine.Spec)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(faults(t, ours, text)).To(BeEmpty(), file)
		g.Expect(slices.DeleteFunc(faults(t, reference.Dir(t, "capx-crds"), text), func(fault string) bool {
			return strings.HasSuffix(fault, ".literalDeviceIndex") || strings.Contains(fault, `"secureboot"`)
		})).To(BeEmpty(), file)
	}
}
