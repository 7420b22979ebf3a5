package discovery

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPoolGivesEachCandidateItsWeightAfterAnyChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var p pool
	want := map[string]int{}
	for range 2000 {
		path, weight := fmt.Sprint(random.IntN(20)), random.IntN(8)-3
		if weight > 0 {
			want[path] = weight
			p.set(path, &candidate{Instance: Instance{Weight: weight}, path: path})
		} else {
			delete(want, path)
			p.set(path, nil)
		}
		got := map[string]int{}
		for point := range p.total(0) {
			got[p.atWeight(point).path]++
		}
		require.Equal(t, want, got)
		require.Len(t, p.index, len(want))
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"address":"[::1]:80","port":"NaN","weight":1e999,"enabled":null}`))
	f.Add([]byte(`{"address":"h","payload":{"metadata":{"instance_status":"DOWN"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if i, err := decode("svc", "a", data); err == nil {
			require.NotEmpty(t, i.Address)
			require.GreaterOrEqual(t, min(i.Port, i.SSLPort, i.Weight), 0)
			require.LessOrEqual(t, i.Weight, MaxWeight)
		}
		own, err := Instance{Address: "h", Payload: []byte(`"text"`)}.encode()
		require.NoError(t, err)
		var d drain
		d.Edited(own, data)
		merged, err := decode("svc", "a", d.Merge(own))
		require.NoError(t, err)
		require.Equal(t, d.active(), merged.Disabled)
	})
}
