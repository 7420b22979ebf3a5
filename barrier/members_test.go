package barrier

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParseMember(f *testing.F) {
	f.Add("member-3-01000005d10e0001-0000000007", uint16(3), int32(-5))
	f.Add("member-", uint16(1), int32(0))
	f.Fuzz(func(t *testing.T, foreign string, size uint16, number int32) {
		if _, ok := parseMember(foreign); ok {
			require.Regexp(t, `^member-\+?\d+-[^-]*-[-+]?\d+$`, foreign)
		}
		name := fmt.Sprintf("%s%010d", namePrefix(int(size), "01000005d10e0001"), number)
		parsed, ok := parseMember(name)
		require.True(t, ok)
		require.Equal(t, member{name, int(size), int64(number)}, parsed)
	})
}

func FuzzParseAdmission(f *testing.F) {
	f.Add([]byte("3 5"), int64(3), int64(0x1f00))
	f.Fuzz(func(t *testing.T, foreign []byte, first, id int64) {
		parseAdmission(foreign)
		want := admission{first: first, last: first / 2, counted: 2, id: id}
		got, ok := parseAdmission(want.encode())
		require.True(t, ok)
		require.Equal(t, want, got)
	})
}
