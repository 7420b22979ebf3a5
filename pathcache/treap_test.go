package pathcache

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
)

func TestEveryVersionKeepsItsContentsAndComparesExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	versions, models := []tree{{}}, []map[string]int64{{}}
	for zxid := range int64(300) {
		next, model := versions[zxid].edit(), maps.Clone(models[zxid])
		for range 1 + random.IntN(12) {
			if name := fmt.Sprint(random.IntN(60)); random.IntN(3) == 0 {
				next.remove(name)
				delete(model, name)
			} else {
				next.put(&Node{Name: name, Stat: zkrecipes.Stat{Mzxid: zxid}})
				model[name] = zxid
			}
		}
		versions, models = append(versions, next.tree), append(models, model)
	}

	for i, version := range versions {
		from := random.IntN(len(versions))
		replayed := maps.Clone(models[from])
		for change := range (Snapshot{tree: version}).Since(Snapshot{tree: versions[from]}) {
			name := change.Node.Name
			old, had := replayed[name]
			require.Equal(t, change.Kind != Added, had)
			delete(replayed, name)
			if change.Kind != Removed {
				replayed[name] = change.Node.Stat.Mzxid
			}
			if change.Kind == Updated {
				require.Equal(t, old, change.Old.Stat.Mzxid)
				require.NotEqual(t, old, change.Node.Stat.Mzxid)
			}
		}
		require.Equal(t, models[i], replayed)

		var names []string
		for name, node := range (Snapshot{tree: version}).All() {
			names = append(names, name)
			require.Equal(t, models[i][name], node.Stat.Mzxid)
		}
		require.Equal(t, slices.Sorted(maps.Keys(models[i])), names)
		require.Len(t, names, version.size)
	}
}

func filled(size int) tree {
	all := tree{}.edit()
	for i := range size {
		all.put(&Node{Name: fmt.Sprintf("node-%010d", i)})
	}
	return all.tree
}

func addOne(to tree) (changes int) {
	next := to.edit()
	next.put(&Node{Name: "node-0000000500+"})
	for range (Snapshot{tree: next.tree}).Since(Snapshot{tree: to}) {
		changes++
	}
	return changes
}

func TestAnUpdateCopiesOnlyAPath(t *testing.T) {
	large := filled(20_000)
	require.Equal(t, 1, addOne(large))
	require.Less(t, testing.AllocsPerRun(10, func() { addOne(large) }), 200.0)
}

func BenchmarkAddOneAndCompare(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			large := filled(size)
			for b.Loop() {
				addOne(large)
			}
		})
	}
}
