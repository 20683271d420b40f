package vm

import (
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// An upgrade can happen in mid-create, so this form must stay readable.
func TestTheStoredFormOfAnIntent(t *testing.T) {
	g := NewWithT(t)
	var got Intent
	g.Expect(json.Unmarshal([]byte(`{"api":"v3","token":"t","sent":"2026-01-01T00:00:00Z","element":"e","task":"k","vm":"v","failure":"f"}`), &got)).To(Succeed())
	g.Expect(got).To(Equal(Intent{API: "v3", Token: "t", Sent: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), Element: "e", Task: "k", VM: "v", Failure: "f"}))
}

func TestParseProviderID(t *testing.T) {
	const uuid = "537077f6-dfc1-6c80-1541-304818e9e65f"
	for id, want := range map[string]string{
		"nutanix://" + uuid: uuid, "nutanix://537077F6-DFC1-6C80-1541-304818E9E65F": uuid,
		uuid: "", "aws://" + uuid: "", "nutanix://": "", "nutanix://" + uuid + "/../images": "",
	} {
		NewWithT(t).Expect(ParseProviderID(id)).To(Equal(want), id)
	}
}
