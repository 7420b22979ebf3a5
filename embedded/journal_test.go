package embedded

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/server/store"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// slowDisk makes each save wait for the test's verdict.
type slowDisk struct {
	saver
	verdict chan error
}

func (d *slowDisk) Save(batch *store.Batch) error {
	if err := <-d.verdict; err != nil {
		return err
	}
	return d.saver.Save(batch)
}

func slowDown(t *testing.T, srv *Server) chan<- error {
	synctest.Wait()
	srv.mu.Lock()
	defer srv.mu.Unlock()
	disk := &slowDisk{srv.journal.store, make(chan error)}
	srv.journal.store = disk
	t.Cleanup(func() { close(disk.verdict) })
	return disk.verdict
}

func TestNothingLeavesBeforeItsWriteIsSynced(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		writer, watcher, reader := connect(t, srv), connect(t, srv), connect(t, srv)
		watcher.must(watchAll("/"))
		disk := slowDown(t, srv)

		writer.send(wire.OpCreate2, opBody(create("/first", zkconn.Persistent)))
		writer.requireSilence()
		reader.send(wire.OpExists, opBody(exists("/first")))
		reader.requireSilence()
		writer.send(wire.OpCreate2, opBody(create("/second", zkconn.Persistent)))
		newcomer := dial(t, srv)
		newcomer.write(frame(func(c *wire.Codec) { c.ConnectRequest(&wire.ConnectRequest{TimeoutMillis: 30_000}) }))
		watcher.requireSilence()

		disk <- nil // began before /second was written
		writer.readFrame()
		watcher.readFrame()
		for _, p := range []*peer{writer, watcher, newcomer} {
			p.requireSilence()
		}

		disk <- nil
		for _, p := range []*peer{writer, watcher, newcomer, reader} {
			p.readFrame()
		}
	}, WithDataDir(t.TempDir()))
}

func TestWritesDuringASaveShareTheNext(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		var writers []*peer
		for range 20 {
			writers = append(writers, connect(t, srv))
		}
		disk := slowDown(t, srv)
		for _, p := range writers {
			p.send(wire.OpSetData, opBody(set("/", nil)))
			synctest.Wait()
		}
		disk <- nil
		disk <- nil
		for _, p := range writers {
			header, _ := p.receive()
			require.Equal(t, wire.OK, header.Err)
		}
	}, WithDataDir(t.TempDir()))
}

func TestFailedSaveStopsTheServerUnanswered(t *testing.T) {
	dir := t.TempDir()
	inBubble(t, func(t *testing.T, srv *Server) {
		p := connect(t, srv)
		disk, full := slowDown(t, srv), errors.New("disk full")
		p.send(wire.OpCreate2, opBody(create("/lost", zkconn.Persistent)))
		disk <- full
		require.Empty(t, p.readToEnd())
		<-srv.Done()
		require.ErrorIs(t, srv.Close(), full)
	}, WithDataDir(dir))
	require.False(t, connect(t, start(t, WithDataDir(dir))).has("/lost"))
}

// The bubble's clock stands still, so only the data directory can keep a
// session id from repeating.
func TestSessionsAndCountersSurviveAReopening(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := []Option{WithDataDir(t.TempDir()), WithoutListener()}
		srv := start(t, opts...)
		returning, absent, closed := connect(t, srv), dial(t, srv).open(time.Second), connect(t, srv)
		returning.must(create("/returning", zkconn.Ephemeral))
		absent.must(create("/absent", zkconn.Ephemeral))
		closed.must(create("/n", zkconn.EphemeralSequential))
		closed.must(wire.Op{Code: wire.OpClose})
		require.Equal(t, wire.ErrNoNode, returning.do(remove("/missing")).Err)
		require.NoError(t, srv.SetVersion("/", 41))
		require.NoError(t, srv.Close())

		srv = start(t, opts...)
		lastSeen := returning.zxid
		p := dial(t, srv).resume(returning)
		created := p.must(create("/n", zkconn.PersistentSequential))
		require.Equal(t, "/n0000000003", created.Path)
		require.Equal(t, lastSeen+1, created.Stat.Czxid)
		require.EqualValues(t, 41, p.must(get("/")).Stat.Version)
		require.Zero(t, dial(t, srv).resume(closed).session.SessionID)
		require.Greater(t, connect(t, srv).session.SessionID, closed.session.SessionID)

		require.True(t, p.has("/absent"))
		time.Sleep(2 * time.Second)
		require.Equal(t, []string{"n0000000003", "returning", "zookeeper"}, p.children("/"))
	})
}

func TestReopenedServerAnswersLikeOneThatKeptRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := []Option{WithDataDir(t.TempDir()), WithoutListener()}
		memory, durable := start(t, WithoutListener()), start(t, opts...)
		steady, interrupted := connect(t, memory), connect(t, durable)
		d := newDice(1, "")
		for range 30 {
			for range 20 {
				op, ops := d.op(), d.transaction()
				want, got := steady.do(op), interrupted.do(op)
				require.ElementsMatch(t, want.Children, got.Children)
				want.Children, got.Children = nil, nil
				require.Equal(t, want, got, "%+v", op)
				require.Equal(t, steady.multi(wire.OpMulti, ops...), interrupted.multi(wire.OpMulti, ops...))
			}
			require.NoError(t, durable.Close())
			durable = start(t, opts...)
			steady, interrupted = dial(t, memory).resume(steady), dial(t, durable).resume(interrupted)
		}
	})
}

func TestRestartEmptyAlsoEmptiesTheDirectory(t *testing.T) {
	dir := t.TempDir()
	srv := start(t, WithDataDir(dir))
	p := connect(t, srv)
	p.must(create("/old", zkconn.Persistent))
	p.must(create("/old/e", zkconn.Ephemeral))
	srv.RestartEmpty()
	connect(t, srv).must(create("/new", zkconn.Persistent))
	require.NoError(t, srv.Close())

	srv = start(t, WithDataDir(dir))
	require.Equal(t, Stats{Sessions: 1, Nodes: 5}, srv.Stats())
	require.True(t, connect(t, srv).has("/new"))
}

func TestSecondServerOnADirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	first := start(t, WithDataDir(dir))
	_, err := Start(WithDataDir(dir))
	require.ErrorContains(t, err, dir+": another server is using it")
	connect(t, first).must(set("/", nil))
}

func TestLongReplyWaitsForTheDiskWhileEarlierOnesLeave(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		p := withBigNode(connect(t, srv))
		disk := slowDown(t, srv)
		for _, op := range []wire.Op{get("/big"), get("/"), set("/", nil)} {
			p.send(op.Code, opBody(op))
			synctest.Wait()
		}
		p.send(wire.OpMultiRead, multiBody(bigReads(3)...))
		synctest.Wait()
		p.receive()
		p.receive()
		p.requireSilence()

		disk <- nil
		p.receive()
		_, in := p.receive()
		var result wire.Result
		for range 3 {
			require.True(t, in.MultiResult(&result))
		}
		require.False(t, in.MultiResult(&result))
		require.NoError(t, in.Err())
	}, WithDataDir(t.TempDir()))
}
