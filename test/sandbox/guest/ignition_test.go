package guest

import "testing"

func TestIdentify(t *testing.T) {
	ignition := func(pool, hostname string) string {
		return `{"ignition":{"config":{"merge":[{"source":"https://api-int:22623/config/` + pool + `"}]}},` +
			`"storage":{"files":[{"path":"/etc/motd","contents":{"source":"data:,hi"}},{"path":"/etc/hostname","contents":{"source":"` + hostname + `"}}]}}`
	}
	for name, test := range map[string]struct {
		userData string
		want     identity
	}{
		"a plain data URL":   {ignition("worker", "data:,Node-1%0A"), identity{"node-1", "worker", "linux"}},
		"base64":             {ignition("master", "data:text/plain;charset=utf-8;base64,bm9kZS0y"), identity{"node-2", "master", "linux"}},
		"Windows":            {"<powershell>\r\n</powershell>", identity{"vm", "worker", "windows"}},
		"cloud-init":         {"#cloud-config\n", identity{"vm", "worker", "linux"}},
		"no hostname":        {userData: `{"ignition":{"version":"3.2.0"}}`},
		"a hostname by HTTP": {userData: ignition("worker", "https://example.com/a,b")},
		"broken base64":      {userData: ignition("worker", "data:;base64,!")},
		"no user data":       {},
	} {
		got, joins := identify(VM{Name: "VM", Addresses: []string{"10.0.0.1"}, UserData: []byte(test.userData)})
		if joins != (test.want != identity{}) || joins && got != test.want {
			t.Errorf("%s: got %+v, %t; want %+v", name, got, joins, test.want)
		}
	}
}
