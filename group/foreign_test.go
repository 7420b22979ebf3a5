package group_test

import (
	"iter"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

func TestAnUnreadableMemberIsReported(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	o := observe(t, env)
	join(t, env.DirectClient(), "open", "1")
	join(t, env.DirectClient(zkrecipes.WithDigest("owner", "secret")), "closed", "2")
	check := func(members []group.Member, err error) {
		t.Helper()
		require.Equal(t, "open=1", describe(members))
		require.ErrorIs(t, err, zkrecipes.ErrNoAuth)
		require.ErrorIs(t, err, group.ErrIncomplete)
		require.ErrorContains(t, err, path+"/closed")
	}
	check(o.List(ctx))
	next, stop := iter.Pull(o.Watch(ctx))
	defer stop()
	state, _ := next()
	check(state.Members, state.Err)
	require.False(t, state.Stale)
	require.ErrorIs(t, o.Delete(ctx), zkrecipes.ErrNoAuth)
}

func TestDeleteRefusesWhatNoMemberWrote(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	join(t, client, "a", "")
	for _, node := range []string{path + "/static", "/setting"} {
		_, err := client.Create(ctx, node, []byte("kept"))
		require.NoError(t, err)
	}
	before := env.Nodes()
	for dir, named := range map[string]string{path: path + "/static", "/setting": "holds 4 bytes", "/app": path} {
		err := group.New(client, dir).Delete(ctx)
		require.ErrorIs(t, err, zkrecipes.ErrNotEmpty)
		require.ErrorContains(t, err, named)
	}
	require.Equal(t, before, env.Nodes())
}

func TestNilArgumentsFailEveryCall(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	for cause, g := range map[string]*group.Group{"option is nil": group.New(env.DirectClient(), path, nil), "connection is nil": group.New(nil, path)} {
		_, joinErr := g.Join(ctx, "a", nil)
		_, listErr := g.List(ctx)
		errs := []error{joinErr, listErr, g.Create(ctx), g.Delete(ctx)}
		for state := range g.Watch(ctx) {
			errs = append(errs, state.Err)
		}
		for change := range g.Changes(ctx) {
			errs = append(errs, change.Err)
		}
		require.Len(t, errs, 6)
		for _, err := range errs {
			require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
			require.ErrorContains(t, err, cause)
		}
	}
	require.Empty(t, env.Nodes())
}

func TestChangesTellOfEachMember(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	a := join(t, client, "a/1", "1")
	next, stop := iter.Pull(group.New(client, path).Changes(ctx))
	defer stop()
	expect := func(want string) {
		t.Helper()
		change, _ := next()
		require.Equal(t, want, change.Kind.String()+" "+describe([]group.Member{change.Old, change.Member}))
	}
	expect("added = a/1=1")
	expect("synced = =")
	require.NoError(t, a.Update(ctx, []byte("2")))
	expect("updated a/1=1 a/1=2")
	require.NoError(t, a.Leave(ctx))
	expect("removed = a/1=2")
}

func TestAnIDThatStartsLikeAReceiptIsListed(t *testing.T) {
	env := zktest.New(t)
	o := observe(t, env)
	require.NoError(t, o.Create(zktest.Context(t)))
	next, stop := iter.Pull(o.Watch(zktest.Context(t)))
	defer stop()
	next()
	join(t, env.DirectClient(), ".zkrecipes-receipt-printer", "1")
	require.Equal(t, ".zkrecipes-receipt-printer=1", o.sees())
	state, _ := next()
	require.Equal(t, o.sees(), describe(state.Members))
}

func TestAnIDThatListingsHideIsRefused(t *testing.T) {
	env := zktest.New(t)
	for _, id := range []string{".zkrecipes-receipt-0123456789abcdef-1", zpath.TurnsName, zpath.KeepName} {
		_, err := group.New(env.DirectClient(), path).Join(zktest.Context(t), id, nil)
		require.ErrorContains(t, err, id)
	}
	require.Zero(t, env.Ephemerals())
}

func TestDeleteLooksAgainAfterAnOutage(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client, other := env.Client(), env.DirectClient()
	a := join(t, other, "a", "")
	held := client.HoldRequest(faults.Deletes(path + "/a"))
	deleted := zktest.Go(func() error { return group.New(client, path).Delete(ctx) })
	zktest.Receive(t, held.Arrived())
	client.Refuse()
	require.NoError(t, a.Leave(ctx))
	_, err := other.Create(ctx, path+"/a", []byte("persistent"))
	require.NoError(t, err)
	client.Heal()
	require.ErrorIs(t, zktest.Receive(t, deleted), zkrecipes.ErrNotEmpty)
	require.Equal(t, []string{"a"}, env.Children(path))
}
