package embedded

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"sync"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

type noLog struct{}

func (noLog) Printf(string, ...any) {}

// BenchmarkStartToFirstWrite times Start, the stock driver's connect, and one create.
func BenchmarkStartToFirstWrite(b *testing.B) {
	for b.Loop() {
		srv, err := Start()
		require.NoError(b, err)
		conn, _, err := zk.Connect([]string{srv.Addr()}, testTimeout, zk.WithLogger(noLog{}))
		require.NoError(b, err)
		_, err = conn.Create("/first", nil, 0, openACL)
		require.NoError(b, err)

		b.StopTimer()
		conn.Close()
		require.NoError(b, srv.Close())
		b.StartTimer()
	}
}

// The throughput benchmarks send requests with 100 bytes of data over loopback.
// Their client does almost no work, so that the server is what is measured.

func BenchmarkMemory(b *testing.B) {
	benchmarkThroughput(b, 0, func(b *testing.B) string { return start(b).Addr() })
}

func BenchmarkDurable(b *testing.B) {
	benchmarkThroughput(b, 0, func(b *testing.B) string { return start(b, WithDataDir(b.TempDir())).Addr() })
}

// BenchmarkZooKeeper starts a real server, with forceSync=no and a JVM at full speed.
func BenchmarkZooKeeper(b *testing.B) {
	if _, err := exec.LookPath("java"); err != nil {
		b.Skip("needs Java and ZooKeeper")
	}
	server, err := realzk.Start(b.Context(), realzk.Config{NoForceSync: true})
	require.NoError(b, err)
	defer server.Close()
	const requestsToWarmTheJVM = 300_000
	benchmarkThroughput(b, requestsToWarmTheJVM, func(*testing.B) string { return server.Addr() })
}

// A workload is a cycle of requests on a node of the session's own.
type workload func(path string) []wire.Op

func benchmarkThroughput(b *testing.B, warmUp int, addr func(*testing.B) string) {
	data := make([]byte, 100)
	child := func(path string, mode zkconn.Mode) wire.Op {
		op := create(path+"/child", mode)
		op.Data = data
		return op
	}
	workloads := map[string]workload{
		"get":    func(path string) []wire.Op { return []wire.Op{get(path)} },
		"set":    func(path string) []wire.Op { return []wire.Op{set(path, data)} },
		"create": func(path string) []wire.Op { return []wire.Op{child(path, zkconn.PersistentSequential)} },
		"churn":  func(path string) []wire.Op { return []wire.Op{child(path, zkconn.Ephemeral), remove(path + "/child")} },
	}
	// Creates come last, so that the others do not run on a server that they filled.
	for _, name := range []string{"get", "set", "churn", "create"} {
		b.Run(name, func(b *testing.B) {
			if warmUp > 0 {
				runLoad(b, addr(b), workloads[name], load{4, 64}, warmUp)
			}
			for _, l := range []load{{1, 1}, {16, 1}, {4, 64}} {
				b.Run(fmt.Sprintf("%dx%d", l.sessions, l.depth), func(b *testing.B) {
					runLoad(b, addr(b), workloads[name], l, b.N)
				})
			}
		})
	}
}

// load is how many sessions there are, and how many requests each has in flight.
type load struct{ sessions, depth int }

func runLoad(b *testing.B, addr string, cycle workload, l load, requests int) {
	var clients []func()
	for range l.sessions {
		p, node := dialTCP(b, addr).open(testTimeout), create("/bench-"+rand.Text(), zkconn.Persistent)
		node.Data = make([]byte, 100)
		p.must(node)
		defer p.must(wire.Op{Code: wire.OpClose})
		clients = append(clients, func() { pump(p, cycle(node.Path), l.depth, requests/l.sessions+1) })
	}
	b.ResetTimer()
	var running sync.WaitGroup
	for _, client := range clients {
		running.Go(client)
	}
	running.Wait()
	b.StopTimer()
	b.ReportMetric(float64(requests)/b.Elapsed().Seconds(), "requests/s")
}

// pump goes round the cycle for count requests, with up to depth of them unanswered.
func pump(p *peer, cycle []wire.Op, depth, count int) {
	var frames [][]byte
	for _, op := range cycle {
		frames = append(frames, requestFrame(1, op.Code, opBody(op)))
	}
	var out, reply []byte
	for sent, answered := 0, 0; answered < count; answered++ {
		if p.in.Buffered() == 0 || sent == answered {
			for out = out[:0]; sent < min(count, answered+depth); sent++ {
				out = append(out, frames[sent%len(frames)]...)
			}
			if _, err := p.conn.Write(out); err != nil {
				p.t.Error(err)
				return
			}
		}
		var header wire.ReplyHeader
		var err error
		reply, err = wire.ReadFrame(p.in, reply, wire.MaxFrame)
		in := wire.Decoder(reply)
		in.ReplyHeader(&header)
		if err != nil || header.Err != wire.OK {
			p.t.Errorf("reply %d: %+v, %v", answered, header, err)
			return
		}
	}
}
