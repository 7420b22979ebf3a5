package slot

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParseClaim(f *testing.F) {
	f.Add("slot-7-of-8-01000005d10e0001-0000000003")
	f.Add("slot-8-of-8-01000005d10e0001-0000000003")
	f.Add("slot--1-of-8-0000000003")
	f.Fuzz(func(t *testing.T, name string) {
		if c, ok := parseClaim(name); ok {
			require.Regexp(t, `(?s)^slot-.*-of-.*\d{10}$`, name)
			require.True(t, 0 <= c.number && c.number < c.size)
		}
	})
}
