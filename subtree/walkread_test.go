package subtree_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func TestTheSizesOfManySmallNodesCostFewRequests(t *testing.T) {
	const count = 4000
	client, ctx := zkrecipestest.Connect(t), t.Context()
	ops := []zkrecipes.Op{zkrecipes.CreateOp("/t", nil)}
	for i := range count {
		ops = append(ops, zkrecipes.CreateOp(fmt.Sprint("/t/", i), []byte("12345")))
	}
	_, err := client.Transact(ctx, append(ops, zkrecipes.CreateOp("/t/2000/deep", []byte("1")))...)
	require.NoError(t, err)
	before, bytes := client.Link.Requests(), 0
	for node, err := range subtree.Walk(ctx, client, "/t", subtree.WalkOptions{Stat: true}) {
		require.NoError(t, err)
		bytes += int(node.Stat.DataLength)
	}
	require.Equal(t, 5*count+1, bytes)
	require.Less(t, client.Link.Requests()-before, count/4)
}
