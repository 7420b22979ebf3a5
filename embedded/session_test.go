package embedded

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func TestTimeoutIsHeldWithinBounds(t *testing.T) {
	granted := func(srv *Server, asked time.Duration) time.Duration {
		return time.Duration(dial(t, srv).open(asked).session.TimeoutMillis) * time.Millisecond
	}
	standard, ticking := start(t), start(t, WithTickTime(2*time.Second))
	require.Equal(t, 100*time.Millisecond, granted(standard, 0))
	require.Equal(t, 7*time.Second, granted(standard, 7*time.Second))
	require.Equal(t, time.Minute, granted(standard, time.Hour))
	require.Equal(t, 4*time.Second, granted(ticking, time.Second))
	require.Equal(t, 40*time.Second, granted(ticking, time.Hour))
}

func TestHandshakeReplyHasTheClientsLayout(t *testing.T) {
	srv := start(t)
	for _, present := range []bool{false, true} {
		p := dial(t, srv)
		p.handshake(wire.ConnectRequest{ReadOnly: wire.OptionalBool{Present: present, Value: present}})
		require.Equal(t, wire.OptionalBool{Present: present}, p.session.ReadOnly)
		require.EqualValues(t, 1, p.session.SessionID>>56)
	}
}

func TestSessionExpiresOneTimeoutAfterItsLastRequest(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		watcher, owner := connect(t, srv), dial(t, srv).open(time.Second)
		owner.must(create("/e", zkconn.Ephemeral))
		watcher.must(watching(get("/e")))
		for range 5 {
			time.Sleep(time.Second)
			owner.must(wire.Op{Code: wire.OpPing})
		}
		silentFrom := time.Now()
		require.Empty(t, owner.readToEnd())
		require.Equal(t, time.Second+time.Millisecond, time.Since(silentFrom))
		require.Equal(t, []wire.Event{event(zkconn.NodeDeleted, "/e")}, watcher.takeEvents())

		late := dial(t, srv).resume(owner)
		require.Zero(t, late.session.SessionID)
		require.Empty(t, late.readToEnd())
	})
}

func TestExpiryWaitsForTheNextTick(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		began := time.Now()
		dial(t, srv).open(5 * time.Second).readToEnd()
		require.Equal(t, 6*time.Second, time.Since(began))
	}, WithTickTime(2*time.Second))
}

func TestWrongPasswordCostsTheConnectionButNotTheSession(t *testing.T) {
	srv := start(t)
	owner := connect(t, srv)
	owner.must(create("/e", zkconn.Ephemeral))
	stranger := dial(t, srv)
	stranger.handshake(wire.ConnectRequest{SessionID: owner.session.SessionID, Password: make([]byte, passwordSize)})
	require.Equal(t, wire.ConnectResponse{Password: make([]byte, passwordSize)}, stranger.session)
	require.Empty(t, owner.readToEnd())
	require.True(t, dial(t, srv).resume(owner).has("/e"))
}

func TestRequestOnAnOldConnectionIsNeverApplied(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		old := connect(t, srv)
		old.must(create("/big", zkconn.Persistent))
		old.must(set("/big", make([]byte, 1_000_000)))
		// Unread replies leave the create waiting inside the server.
		var pipeline []byte
		for range 10 {
			pipeline = append(pipeline, requestFrame(1, wire.OpGetData, opBody(get("/big")))...)
		}
		old.write(append(pipeline, requestFrame(2, wire.OpCreate2, opBody(create("/late", zkconn.Persistent)))...))
		synctest.Wait()

		resumed := dial(t, srv).resume(old)
		old.readToEnd()
		synctest.Wait()
		require.False(t, resumed.has("/late"))
	})
}

func TestRestartKeepsSessionsAndStartsTheirTimeoutsAfresh(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		returning, absent := connect(t, srv), dial(t, srv).open(time.Second)
		returning.must(create("/returning", zkconn.Ephemeral))
		absent.must(create("/absent", zkconn.Ephemeral))

		srv.Stop()
		require.Empty(t, returning.readToEnd())
		_, err := srv.Dial(t.Context(), "", "")
		require.ErrorContains(t, err, "stopped")
		time.Sleep(time.Hour)
		srv.Restart()

		p := dial(t, srv).resume(returning)
		time.Sleep(time.Second)
		require.Equal(t, []string{"absent", "returning", "zookeeper"}, p.children("/"))
		time.Sleep(2 * time.Millisecond)
		require.Equal(t, []string{"returning", "zookeeper"}, p.children("/"))
	})
}

func TestRestartKeepsTheAddress(t *testing.T) {
	srv := start(t)
	addr := srv.Addr()
	srv.Stop()
	require.Empty(t, dialTCP(t, addr).readToEnd())
	srv.Restart()
	require.True(t, dialTCP(t, addr).open(testTimeout).has("/"))
}

func TestRestartEmptyHangsUpOnClientsFromTheFuture(t *testing.T) {
	srv := start(t, WithZxidsFromZero())
	old := connect(t, srv)
	old.must(create("/gone", zkconn.Ephemeral))
	srv.RestartEmpty()
	require.Equal(t, Stats{Nodes: 4}, srv.Stats())

	p := dial(t, srv)
	p.write(frame(func(c *wire.Codec) { c.ConnectRequest(&wire.ConnectRequest{LastZxidSeen: old.zxid}) }))
	require.Empty(t, p.readToEnd())
	require.Greater(t, connect(t, srv).session.SessionID, old.session.SessionID)
}

func TestExpireRemovesAllThatASessionHeld(t *testing.T) {
	srv := start(t)
	owner, watcher := connect(t, srv), connect(t, srv)
	owner.must(create("/e", zkconn.Ephemeral))
	owner.must(watching(list("/")))
	watcher.must(watching(get("/e")))
	require.Equal(t, Stats{Sessions: 2, Connections: 2, Watches: 2, Ephemerals: 1, Nodes: 5}, srv.Stats())
	srv.Expire(owner.session.SessionID)
	srv.Expire(owner.session.SessionID)
	require.Equal(t, Stats{Sessions: 1, Connections: 1, Nodes: 4, EventsSent: 1}, srv.Stats())
}

func TestZxidsKeepRisingOverAnEmptyRestart(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		old := connect(t, srv)
		for range 10 {
			old.must(set("/", nil))
		}
		srv.RestartEmpty() // the clock has not moved
		require.Zero(t, dial(t, srv).resume(old).session.SessionID)
		require.Greater(t, connect(t, srv).must(set("/", nil)).Stat.Mzxid, old.zxid)
	})
}

func TestZxidsKeepRisingFromOneEmptyServerToTheNext(t *testing.T) {
	last := int64(0)
	for _, opts := range [][]Option{nil, nil, {WithDataDir(t.TempDir())}, {WithDataDir(t.TempDir())}} {
		srv := start(t, opts...)
		zxid := connect(t, srv).must(set("/", nil)).Stat.Mzxid
		require.Greater(t, zxid, last)
		require.Less(t, zxid, int64(1)<<55, "a token is a zxid and eight more bits")
		last = zxid
		require.NoError(t, srv.Close())
	}
}
