package bootimage

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func streamOf(release, sha256 string) string {
	return fmt.Sprintf(`{"architectures": {
		"aarch64": {"artifacts": {"nutanix": {"formats": {"qcow2": {"disk": {"location": "https://images.example/arm.qcow2"}}}}}},
		"x86_64": {"artifacts": {
			"qemu": {"formats": {"qcow2.gz": {"disk": {"location": "https://images.example/qemu.qcow2.gz"}}}},
			"nutanix": {"release": %[1]q, "formats": {"qcow2": {"disk": {
				"location": "https://images.example/%[1]s.qcow2", "sha256": %[2]q, "uncompressed-sha256": %[3]q}}}}}}}}`,
		release, sha256, strings.Repeat("ff", 32))
}

func TestRead(t *testing.T) {
	digest := strings.Repeat("ab", 32)
	nine, ten := streamOf("9.6", strings.ToUpper(digest)), streamOf("10.2", digest)
	one := map[string]string{"stream": nine}
	two := map[string]string{"stream": nine, "streams": `{"rhel-9": ` + nine + `, "rhel-10": ` + ten + `}`}
	for name, test := range map[string]struct {
		data                   map[string]string
		stream, release, fault string
	}{
		"the default":             {data: two, release: "9.6"},
		"a named stream":          {data: two, stream: "rhel-10", release: "10.2"},
		"the only stream by name": {data: one, stream: "rhel-9", release: "9.6"},
		"an absent stream":        {data: one, stream: "rhel-10", fault: `key streams: it has no stream "rhel-10"`},
		"broken streams":          {data: map[string]string{"stream": nine, "streams": "{"}, stream: "rhel-9", fault: "key streams: "},
		"no data":                 {fault: "key stream: "},
		"no image":                {data: map[string]string{"stream": "{}"}, fault: "no x86_64 qcow2 image"},
		"a bad checksum":          {data: map[string]string{"stream": streamOf("9.6", "ab")}, fault: "sha256"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			image, err := Read(&corev1.ConfigMap{Data: test.data}, test.stream)
			if test.fault != "" {
				g.Expect(err).To(MatchError(ContainSubstring(test.fault)))
				return
			}
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(image).To(Equal(Image{Release: test.release, URL: "https://images.example/" + test.release + ".qcow2", SHA256: digest}))
		})
	}
}
