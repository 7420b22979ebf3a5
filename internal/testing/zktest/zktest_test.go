package zktest_test

import (
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

var openACL = zk.WorldACL(zk.PermAll)

func TestEnvCountsOnlyItsOwn(t *testing.T) {
	env, other := zktest.New(t), zktest.New(t)
	_, err := env.Raw().CreateContainer(env.Path("/dir"), nil, zk.FlagContainer, openACL)
	require.NoError(t, err)
	_, err = env.Raw().Create(env.Path("/dir/a"), nil, zk.FlagEphemeral, openACL)
	require.NoError(t, err)
	_, _, _, err = env.Raw().GetW(env.Path("/dir/a"))
	require.NoError(t, err)

	require.Equal(t, []string{"/dir", "/dir/a"}, env.Nodes())
	require.Equal(t, []string{"a"}, env.Children("/dir"))
	require.Equal(t, []int{1, 1}, []int{env.Ephemerals(), env.Watches()})
	require.Equal(t, []int{0, 0}, []int{other.Ephemerals(), other.Watches()})

	require.NoError(t, env.Raw().Delete(env.Path("/dir/a"), -1))
	env.SweepContainers("/dir")
	require.Empty(t, env.Nodes())
	require.Zero(t, env.Watches())
}

func TestExpireAlwaysEndsTheSession(t *testing.T) {
	client := zktest.New(t).Client()
	for range 10 {
		old := client.SessionID()
		client.Cut() // so that Expire meets a reconnect
		client.Expire()
		zktest.Eventually(t, func() bool { return client.SessionID() != old }, "a new session")
	}
}

func TestExpireBehindABlackholeRemovesEphemerals(t *testing.T) {
	env := zktest.New(t)
	client := env.Client()
	_, err := client.Create(zktest.Context(t), "/a", nil, zkrecipes.WithMode(zkrecipes.Ephemeral))
	require.NoError(t, err)
	client.Blackhole()
	require.Equal(t, 1, env.Ephemerals())
	client.Expire()
	require.Zero(t, env.Ephemerals())
}

func TestChaosStrikesInEveryWayAndAllowsProgress(t *testing.T) {
	ctx, client := zktest.Context(t), zktest.New(t).Client()
	// Which turns are skipped depends on timing, so one run may lack a kind.
	var all zktest.Injected
	for seed := uint64(1); min(all.Cuts, all.LostReplies, all.Expiries) == 0; seed++ {
		require.Less(t, seed, uint64(10), "%+v", all)
		stop := zktest.Chaos{Seed: seed, Every: time.Millisecond}.Start(t, client)
		for sessions := map[int64]bool{}; len(sessions) < 6; sessions[client.SessionID()] = true {
			_, _ = client.Set(ctx, "/", nil, zkrecipes.AnyVersion)
			require.NoError(t, ctx.Err())
		}
		injected := stop()
		all.Cuts += injected.Cuts
		all.LostReplies += injected.LostReplies
		all.Expiries += injected.Expiries
	}
}
