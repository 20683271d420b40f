package delivery

import "testing"

func TestIncludes(t *testing.T) {
	cluster := Cluster{FeatureSet: "Default", Capabilities: []string{"MachineAPI", "Console"}}
	for _, test := range []struct {
		key, value string
		want       bool
	}{
		{profileAnnotation, "true", true},
		{profileAnnotation, "false", false},
		{"release.openshift.io/feature-set", "CustomNoUpgrade,Default", true},
		{"release.openshift.io/feature-set", "TechPreviewNoUpgrade", false},
		{"capability.openshift.io/name", "MachineAPI+Console", true},
		{"capability.openshift.io/name", "MachineAPI+CloudCredential", false},
	} {
		annotations := map[string]string{profileAnnotation: "true"}
		annotations[test.key] = test.value
		if got := cluster.includes(annotations); got != test.want {
			t.Errorf("%s=%s: got %t", test.key, test.value, got)
		}
	}
}
