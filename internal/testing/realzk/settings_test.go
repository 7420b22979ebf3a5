package realzk

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func dial(t *testing.T, server *Server) *zk.Conn {
	conn, err := DialStock(t.Context(), server.Addr())
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func ask(t *testing.T, server *Server, word string) string {
	answer, err := FourLetterWord(t.Context(), server.Addr(), word)
	require.NoError(t, err)
	return answer
}

func TestALineMeansItsNewestRelease(t *testing.T) {
	for given, want := range map[string]string{"": DefaultVersion, " 3.6\r\n": "3.6.4", "3.8.0": "3.8.0"} {
		t.Setenv(VersionEnv, given)
		assert.Equal(t, want, Version())
	}
	t.Setenv(VersionEnv, "3.10.0")
	assert.False(t, Before("3.9"))
	assert.False(t, Before("3.10"))
	assert.True(t, Before("3.10.1"))

	t.Setenv(VersionEnv, "../newest")
	_, err := Start(t.Context(), ForTests())
	assert.ErrorContains(t, err, `"../newest" is neither`)
}

func TestASettingThatWouldBeIgnoredIsRefused(t *testing.T) {
	t.Setenv(VersionEnv, "3.6")
	_, err := Start(t.Context(), ForTests().With(EnforceQuota))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = Start(t.Context(), ForTests().With(LocalSessions))
	assert.ErrorContains(t, err, "needs an ensemble")
}

func TestTheChosenReleaseThrottlesABurst(t *testing.T) {
	server := NewServer(t, Throttle(time.Millisecond), MaxInFlight(1, 10*time.Millisecond))
	assert.Contains(t, ask(t, server, "srvr"), "version: "+Version()+"-")
	conn := dial(t, server)
	var burst errgroup.Group
	for range 500 {
		burst.Go(func() error {
			_, err := conn.Set("/", nil, -1)
			return err
		})
	}
	assert.ErrorContains(t, burst.Wait(), "-127")
}

func TestAnObserverSyncsFromAFollowerAndCanBeRemoved(t *testing.T) {
	ensemble := NewEnsemble(t, ObserverBehindFollower, LocalSessions, Reconfig)
	observer := ensemble.Servers[EnsembleSize]
	assert.Contains(t, ask(t, observer, "srvr"), "Mode: observer")
	leader, err := ensemble.Leader(t.Context())
	require.NoError(t, err)
	assert.Contains(t, ask(t, ensemble.Servers[leader], "mntr"), "zk_learners\t2\n")

	_, err = dial(t, observer).Create("/owned", nil, zk.FlagEphemeral, zk.WorldACL(zk.PermAll))
	assert.ErrorContains(t, err, "-120", "a local session owns no nodes")

	super := dial(t, ensemble.Servers[leader])
	require.NoError(t, super.AddAuth("digest", []byte(SuperUser+":"+SuperPassword)))
	_, err = super.IncrementalReconfig(nil, []string{fmt.Sprint(EnsembleSize + 1)}, -1)
	require.NoError(t, err)
	members, _, err := super.Get("/zookeeper/config")
	require.NoError(t, err)
	assert.Contains(t, string(members), ensemble.Servers[0].Addr())
	assert.NotContains(t, string(members), observer.Addr())
}

func TestAuthAndQuotasAreEnforced(t *testing.T) {
	server := NewServer(t, EnforceAuth("digest"), EnforceQuota, OptimizedWatches, Heap(100))
	_, _, err := dial(t, server).Get("/")
	assert.ErrorContains(t, err, "-124", "a session without credentials is closed")

	conn := dial(t, server)
	require.NoError(t, conn.AddAuth("digest", []byte("ann:secret")))
	for _, node := range [][2]string{
		{"/full"}, {"/zookeeper/quota/full"},
		{"/zookeeper/quota/full/zookeeper_limits", "count=-1,bytes=-1=;countHardLimit=1"},
		{"/zookeeper/quota/full/zookeeper_stats", "count=0,bytes=0"},
	} {
		_, err := conn.Create(node[0], []byte(node[1]), zk.FlagPersistent, zk.WorldACL(zk.PermAll))
		require.NoError(t, err)
	}
	_, err = conn.Create("/full/more", nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	assert.ErrorContains(t, err, "-125", "the quota is exceeded")
}
