package decode_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/pkg/internal/decode"
)

func TestListsAndFaultsAreBounded(t *testing.T) {
	g := NewWithT(t)
	var into struct {
		Items []struct {
			N int `json:"n"`
		} `json:"items"`
	}
	items := func(n int) []byte {
		return []byte(`{"items": [` + strings.Repeat(`{"n": "x", "stray": 1},`, n-1) + `{}]}`)
	}
	unknown, invalid := decode.Decoder{}.Decode(items(1000), &into, nil)
	for _, faults := range []decode.Faults{unknown, invalid} {
		g.Expect(faults).To(HaveLen(201))
		g.Expect(faults[200]).To(MatchError("has over 200 fields that cannot be read"))
	}
	_, invalid = decode.Decoder{}.Decode(items(1001), &into, nil)
	g.Expect(invalid).To(ConsistOf(MatchError("items: has 1001 items, and must have at most 1000")))
}
