package embedded

import (
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func (p *peer) ask(word string) string {
	p.write([]byte(word))
	return string(p.readToEnd())
}

func TestFourLetterWords(t *testing.T) {
	srv := start(t, WithTickTime(2*time.Second))
	p := connect(t, srv)
	p.must(create("/e", zkconn.Ephemeral))
	p.must(watching(get("/e")))
	p.must(watching(exists("/")))
	ask := func(word string) string { return dialTCP(t, srv.Addr()).ask(word) }
	require.Equal(t, "imok", ask("ruok\r\n"))
	require.Equal(t, "rw", ask("isro"))
	require.Contains(t, ask("envi"), "\nzookeeper.version=3.9.6-")
	require.Contains(t, ask("mntr"), "\nzk_ephemerals_count\t1\n")
	require.Contains(t, ask("conf"), "\ntickTime=2000\nmaxClientCnxns=0\nminSessionTimeout=4000\nmaxSessionTimeout=40000\n")
	require.Equal(t, "1 connections watching 2 paths\nTotal watches:2\n", ask("wchs"))
	require.Regexp(t, `(?s)^Zookeeper version: .*\nClients:\n /127.0.0.1:0\[1\]\(queued=0,recved=4,sent=4\)\n.*\n\nLatency .*\nNode count: 5\n$`, ask("stat"))
	require.Empty(t, ask("kill"))
	if runtime.GOOS != "windows" {
		require.Regexp(t, `\nzk_open_file_descriptor_count\t[1-9]\d*\nzk_max_file_descriptor_count\t[1-9]`, ask("mntr"))
	}

	stats, _ := zk.FLWSrvr([]string{srv.Addr()}, longWait)
	require.NoError(t, stats[0].Error)
	require.Equal(t, zk.ModeStandalone, stats[0].Mode)
	require.EqualValues(t, 5, stats[0].NodeCount)

	conns, ok := zk.FLWCons([]string{srv.Addr()}, longWait)
	require.True(t, ok)
	require.Len(t, conns[0].Clients, 1)
	got := conns[0].Clients[0]
	require.Equal(t, []int64{p.session.SessionID, int64(p.xid), p.zxid, 4}, []int64{got.SessionID, got.Lcxid, got.Lzxid, got.Received})
	require.Equal(t, "EXIS", got.LastOperation)
}

func TestDumpShowsNoNameThatAnACLHides(t *testing.T) {
	srv := start(t)
	p := connect(t, srv)
	p.must(login("ann:1"))
	private := create("/private", zkconn.Persistent)
	private.ACL = zk.AuthACL(zk.PermAll)
	p.must(private)
	p.must(create("/private/hidden", zkconn.Ephemeral))
	p.must(create("/shown", zkconn.Ephemeral))
	require.Regexp(t, fmt.Sprintf(`^SessionTracker dump:
Session Sets \(1\)/\(1\):
1 expire at .*:
	%#[1]x
ephemeral nodes dump:
Sessions with Ephemerals \(1\):
%#[1]x:
	/shown
Connections dump:
Connections Sets \(1\)/\(1\):
1 expire at .*:
	ip: /127.0.0.1:0 sessionId: %#[1]x
$`, p.session.SessionID), dial(t, srv).ask("dump"))
}

func TestLatencyAndOutstandingRequestsFollowTheDisk(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		p, monitor := connect(t, srv), dial(t, srv)
		disk := slowDown(t, srv)
		for range 2 {
			p.send(wire.OpSetData, opBody(set("/", nil)))
			time.Sleep(30 * time.Millisecond)
		}
		monitor.write([]byte("mntr"))
		synctest.Wait()
		disk <- nil // the first has waited 60 ms
		time.Sleep(60 * time.Millisecond)
		disk <- nil // and the second 90 ms
		require.Contains(t, string(monitor.readToEnd()), "\nzk_outstanding_requests\t2\n")

		require.Contains(t, dial(t, srv).ask("mntr"), "\nzk_avg_latency\t50.0000\nzk_min_latency\t0\nzk_max_latency\t90\nzk_outstanding_requests\t0\n")
		require.Contains(t, dial(t, srv).ask("srvr"), "\nLatency min/avg/max: 0/50.0000/90\n")
		require.Contains(t, dial(t, srv).ask("cons"), ",llat=90,minlat=0,avglat=50,maxlat=90)")
	}, WithDataDir(t.TempDir()))
}

func TestDataSizeIsThatOfTheNodesAfterAnyRequests(t *testing.T) {
	srv := start(t)
	p, d := connect(t, srv), newDice(1, "")
	p.must(login(janitor + ":" + janitor))
	var sizeOf func(path string) int
	sizeOf = func(path string) int {
		size := len(path) + len(p.must(get(path)).Data)
		for _, name := range p.children(path) {
			size += sizeOf(zpath.Join(path, name))
		}
		return size
	}
	for range 10 {
		for range 50 {
			p.do(d.write())
			p.multi(wire.OpMulti, d.transaction()...)
		}
		require.Contains(t, dial(t, srv).ask("mntr"), fmt.Sprintf("\nzk_approximate_data_size\t%d\n", sizeOf("/")))
	}
}
