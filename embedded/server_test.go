package embedded

import (
	"math"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func TestStockDriverWorks(t *testing.T) {
	srv := start(t)
	conn, _, err := zk.Connect([]string{srv.Addr()}, testTimeout, zk.WithLogger(zap.NewStdLog(zap.NewNop())))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.AddAuth("digest", []byte("ann:1")))

	lock := zk.NewLock(conn, "/locks/one", zk.AuthACL(zk.PermAll))
	require.NoError(t, lock.Lock())
	names, _, changed, err := conn.ChildrenW("/locks/one")
	require.NoError(t, err)
	require.Len(t, names, 1)
	require.Equal(t, wire.ErrNoAuth, connect(t, srv).do(list("/locks/one")).Err)
	require.NoError(t, lock.Unlock())
	require.Equal(t, zk.EventNodeChildrenChanged, (<-changed).Type)

	_, err = conn.Multi(&zk.DeleteRequest{Path: "/locks/one", Version: -1}, &zk.CheckVersionRequest{Path: "/locks", Version: 9})
	require.ErrorIs(t, err, zk.ErrBadVersion)
	require.Equal(t, 6, srv.Stats().Nodes)
}

func TestStartNamesWhatIsWrong(t *testing.T) {
	taken := start(t).Addr()
	for cause, opt := range map[string]Option{
		"listen address is empty": WithListenAddr(" "),
		"missing port":            WithListenAddr("127.0.0.1"),
		taken:                     WithListenAddr(taken),
		"tick time":               WithTickTime(0),
		"sweep interval":          WithSweepInterval(0),
		"no certificate":          WithTLS(nil),
		"option is nil":           nil,
		"name is empty":           WithDataDir(""),
	} {
		_, err := Start(opt)
		require.ErrorContains(t, err, cause)
	}
}

func TestCloseIsFinal(t *testing.T) {
	srv := start(t)
	connected, silent := connect(t, srv), dial(t, srv)
	require.NoError(t, srv.Close())
	require.NoError(t, srv.Close())
	<-srv.Done()
	require.Empty(t, connected.readToEnd())
	require.Empty(t, silent.readToEnd())
	srv.Restart()
	_, err := srv.Dial(t.Context(), "", "")
	require.Error(t, err)
}

func TestSweepReapsEmptiedContainersAndOutlivedNodes(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		p := dial(t, srv).open(time.Minute)
		for _, path := range []string{"/unused", "/outer", "/outer/inner"} {
			p.must(create(path, zkconn.Container))
		}
		p.must(create("/outer/inner/child", zkconn.Persistent))
		brief := create("/brief", zkconn.PersistentTTL)
		brief.TTLMillis = 10_000
		p.must(brief)
		p.must(watching(get("/outer")))

		time.Sleep(9 * time.Second)
		p.must(set("/brief", nil))
		time.Sleep(9 * time.Second)
		srv.SweepContainers()
		require.Equal(t, []string{"brief", "outer", "unused", "zookeeper"}, p.children("/"))

		p.must(remove("/outer/inner/child"))
		time.Sleep(defaultSweepInterval - 17*time.Second)
		require.Equal(t, []string{"unused", "zookeeper"}, p.children("/"))
		require.Equal(t, []wire.Event{event(zkconn.NodeDeleted, "/outer")}, p.takeEvents())
	})
}

func TestPresetCountersRunOut(t *testing.T) {
	next := create("/n", zkconn.PersistentSequential)
	atTheEnd := func(srv *Server) *peer {
		p := connect(t, srv)
		require.NoError(t, srv.SetSequence("/", math.MaxInt32))
		require.Equal(t, "/n2147483647", p.must(next).Path)
		return p
	}
	require.Equal(t, "/n-2147483648", atTheEnd(start(t, WithWrappingSequence())).must(next).Path)

	srv := start(t)
	p := atTheEnd(srv)
	require.Equal(t, wire.ErrNodeExists, p.do(next).Err)
	require.NoError(t, srv.SetVersion("/", math.MaxInt32))
	require.EqualValues(t, math.MinInt32, p.must(set("/", nil)).Stat.Version)
	require.ErrorIs(t, srv.SetVersion("/missing", 1), zk.ErrNoNode)
}

func TestOneShotWatchLeavesAPersistentOneInPlace(t *testing.T) {
	p := connect(t, start(t))
	p.must(create("/a", zkconn.Persistent))
	p.must(watchAll("/a"))
	p.must(set("/a", nil))
	p.must(set("/a", nil))
	require.Len(t, p.events, 2, "events precede the reply to their write")

	p.must(watching(get("/a")))
	p.must(set("/a", nil))
	p.must(set("/a", nil))
	require.Len(t, p.takeEvents(), 4)
}

func TestUnreadableNodeShowsNeitherItsStatNorItsEvents(t *testing.T) {
	srv := start(t)
	owner, other := connect(t, srv), connect(t, srv)
	owner.must(login("ann:1"))
	owner.must(create("/a", zkconn.Persistent))
	other.must(watching(exists("/a")))
	owner.must(wire.Op{Code: wire.OpSetACL, Path: "/a", ACL: zk.AuthACL(zk.PermAll), Version: wire.AnyVersion})
	require.Equal(t, wire.ErrNoAuth, other.do(watching(exists("/a"))).Err)

	owner.must(set("/a", nil))
	require.Empty(t, other.takeEvents())
	require.Zero(t, srv.Stats().Watches)
	other.call(wire.OpSetWatches, func(c *wire.Codec) { c.SetWatches(wire.OpSetWatches, &wire.SetWatches{Data: []string{"/a"}}) })
	require.Empty(t, other.takeEvents())
}

func TestEventCarriesTheZxidOfItsWrite(t *testing.T) {
	p := connect(t, start(t))
	p.must(watchAll("/"))
	written := p.must(set("/", nil))
	require.Equal(t, []int64{written.Stat.Mzxid}, p.eventZxids)
}

func TestSweepIntervalCanBeShortened(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		p := connect(t, srv)
		for range 2 {
			p.must(create("/box", zkconn.Container))
			p.must(create("/box/item", zkconn.Persistent))
			p.must(remove("/box/item"))
			time.Sleep(101 * time.Millisecond)
			require.False(t, p.has("/box"))
		}
	}, WithSweepInterval(100*time.Millisecond))
}

func TestLogNamesSessionsAndRejections(t *testing.T) {
	core, logs := observer.New(zap.DebugLevel)
	p := connect(t, start(t, WithLogger(zap.New(core))))
	p.must(login("ann:secret"))
	p.write([]byte{0x7f, 0, 0, 0})
	p.readToEnd()
	var messages []string
	for _, entry := range logs.All() {
		messages = append(messages, entry.Message)
	}
	require.Equal(t, []string{"session opened", "closing a connection: request over 1 MiB"}, messages)
}
