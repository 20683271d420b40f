package vm

import (
	"testing"

	. "github.com/onsi/gomega"
)

const hostnameFile = `{"path":"/etc/hostname","mode":420,"overwrite":true,"contents":{"source":"data:text/plain;charset=utf-8;base64,d29ya2VyLTE="}}`

func TestIgnitionGainsAHostnameAndLosesNothing(t *testing.T) {
	for name, c := range map[string]struct{ in, want string }{
		"a stub": {`{"ignition":{"version":"3.2.0"}}`, `{"ignition":{"version":"3.2.0"},"storage":{"files":[` + hostnameFile + `]}}`},
		"as an editor saves it": {
			"\ufeff\r\n{\"ignition\": {\"version\": \"3.2.0\"}, \"storage\": null}\r\n",
			`{"ignition":{"version":"3.2.0"},"storage":{"files":[` + hostnameFile + `]}}`,
		},
		"newer fields": {
			`{"ignition":{"version":"3.5.0"},"kernelArguments":{"shouldExist":["a"]},"storage":{"luks":[{"cex":{"enabled":true}}],"files":[{"path":"/a","new":1}]}}`,
			`{"ignition":{"version":"3.5.0"},"kernelArguments":{"shouldExist":["a"]},"storage":{"luks":[{"cex":{"enabled":true}}],"files":[{"path":"/a","new":1},` + hostnameFile + `]}}`,
		},
		"a hostname already": {
			`{"ignition":{"version":"3.4.0"},"storage":{"files":[{"path":"/etc/hostname","contents":{"source":"data:,old"}}]}}`,
			`{"ignition":{"version":"3.4.0"},"storage":{"files":[` + hostnameFile + `]}}`,
		},
		"replaced, with what fetches the replacement": {
			`{"ignition":{"version":"3.4.0","proxy":{"httpProxy":"p"},"config":{"replace":{"source":"s","httpHeaders":[{"name":"a"}]},"merge":[{"source":"ignored"}]}},"passwd":{"users":[{"name":"ignored"}]}}`,
			`{"ignition":{"version":"3.4.0","proxy":{"httpProxy":"p"},"config":{"merge":[{"source":"s","httpHeaders":[{"name":"a"}]}]}},"storage":{"files":[` + hostnameFile + `]}}`,
		},
		"an empty replace, as Go's types write it": {
			`{"ignition":{"version":"3.2.0","config":{"replace":{"source":null,"verification":{}},"merge":[{"source":"s"}]}}}`,
			`{"ignition":{"version":"3.2.0","config":{"replace":{"source":null,"verification":{}},"merge":[{"source":"s"}]}},"storage":{"files":[` + hostnameFile + `]}}`,
		},
		"version 2, replaced": {
			`{"ignition":{"version":"2.2.0","config":{"replace":{"source":"s"}}}}`,
			`{"ignition":{"version":"2.2.0","config":{"append":[{"source":"s"}]}},"storage":{"files":[{"filesystem":"root","path":"/etc/hostname","mode":420,"contents":{"source":"data:text/plain;charset=utf-8;base64,d29ya2VyLTE="}}]}}`,
		},
		"version 2": {
			`{"ignition":{"version":"2.2.0"}}`,
			`{"ignition":{"version":"2.2.0"},"storage":{"files":[{"filesystem":"root","path":"/etc/hostname","mode":420,"contents":{"source":"data:text/plain;charset=utf-8;base64,d29ya2VyLTE="}}]}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			got, metaData, err := customize([]byte(c.in), "worker-1", false)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(got).To(MatchJSON(c.want))
			g.Expect(metaData).To(BeEmpty())
		})
	}
}

func TestLargeNumbersKeepTheirDigits(t *testing.T) {
	got, _, _ := customize([]byte(`{"ignition":{"version":"3.4.0"},"storage":{"disks":[{"sizeMiB":9007199254740993}]}}`), "a", false)
	NewWithT(t).Expect(string(got)).To(ContainSubstring("9007199254740993"))
}

func TestOtherDataPassesUnchanged(t *testing.T) {
	g := NewWithT(t)
	for data, windows := range map[string]bool{
		`{"ignition":{"version":"3.2.0"}}`: true, "<powershell></powershell>": false, `{"not":"ignition"}`: false, "#!/bin/sh\n": false,
		"#cloud-config\na: '{{ ds.meta_data.hostname }}'\n":              false,
		"## template: jinja\n#cloud-config\na: '{{ v1.instance_id }}'\n": false,
	} {
		got, _, err := customize([]byte(data), "worker-1", windows)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(string(got)).To(Equal(data))
	}
}

func TestKubeadmsTemplateIsRendered(t *testing.T) {
	got, _, _ := customize([]byte("## template: jinja\n#cloud-config\nname: '{{ ds.meta_data.hostname }}'\n"), "worker-1", false)
	NewWithT(t).Expect(string(got)).To(Equal("#cloud-config\nname: 'worker-1'\n"))
}

func TestBrokenIgnitionIsRefusedAndNotQuoted(t *testing.T) {
	for _, data := range []string{`{"ignition":{"token":"hunter2"`, `{"ignition":"hunter2"}`, `{"ignition":{},"storage":{"files":"hunter2"}}`} {
		_, _, err := customize([]byte(data), "worker-1", false)
		NewWithT(t).Expect(err).To(MatchError(Not(ContainSubstring("hunter2"))), data)
	}
}
