package decide

import (
	"testing"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

func TestAgree(t *testing.T) {
	const mapi, capi = bridgev1.AuthorityMachineAPI, bridgev1.AuthorityClusterAPI
	three := new(int32(3))
	for name, c := range map[string]struct {
		counts Counts
		want   int32
		winner bridgev1.Authority
	}{
		"at rest":                    {Counts{MAPI: 3, CAPI: 3, Synced: three}, 3, ""},
		"the MachineSet scaled":      {Counts{MAPI: 5, CAPI: 3, Synced: three}, 5, ""},
		"the deployment scaled":      {Counts{MAPI: 3, CAPI: 0, Synced: three}, 0, ""},
		"both alike":                 {Counts{MAPI: 5, CAPI: 5, Synced: three}, 5, ""},
		"both at once":               {Counts{MAPI: 5, CAPI: 2, Synced: three}, 2, capi},
		"no record":                  {Counts{MAPI: 5, CAPI: 2}, 2, ""},
		"a MachineSet from a backup": {Counts{MAPI: 1, CAPI: 3, Synced: three, Recreated: true}, 3, capi},
		"our write is yet to come":   {Counts{MAPI: 2, CAPI: 3, Synced: three, Unwritten: new(int32(2))}, 3, ""},
		"scaled before our write":    {Counts{MAPI: 5, CAPI: 3, Synced: three, Unwritten: new(int32(2))}, 5, mapi},
	} {
		if want, winner := c.counts.Agree(); want != c.want || winner != c.winner {
			t.Errorf("%s: got %d, %q", name, want, winner)
		}
	}
}
