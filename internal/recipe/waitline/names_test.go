package waitline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const ours = "lock-000000000001000005d10e0001-"

func TestParseName(t *testing.T) {
	for stem, want := range map[string]Marker{
		ours: Plain, ours + "lock-": Mutex, ours + "__READ__": Reader, ours + "permits8-": PermitMarker(8),
		"_c_0f5e-lock-": Mutex, "lock-": Mutex, "_c_0f5e-latch-": Latch, "_c_0f5e-__WRIT__": Writer, "0f5e__rlock__": kazooReader,
	} {
		marker, sequence, ok := parseName(stem + "2147483647")
		require.True(t, ok, stem)
		require.Equal(t, want, marker)
		require.EqualValues(t, 2147483647, sequence)
	}
	for _, name := range []string{"", ".meta", "job-0000000001", "lock-1", ours + "-2147483648", ours + "-000000001", ours + "permits0-0000000001"} {
		_, _, ok := parseName(name)
		require.False(t, ok, name)
	}
}

func FuzzParseName(f *testing.F) {
	f.Add(ours + "permits8-0000000001")
	f.Fuzz(func(t *testing.T, name string) {
		if marker, sequence, ok := parseName(name); ok {
			require.True(t, strings.HasSuffix(name, fmt.Sprintf("%s%010d", marker, sequence)))
		}
	})
}
