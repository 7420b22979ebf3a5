package embedded

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"runtime"
	"time"
)

// version names the ZooKeeper release that the server imitates. Clients parse
// it, so it has the shape that they expect, with the date of that release.
const version = "3.9.6-embedded, built on 09/03/2026 19:29 UTC"

// words answer the four-letter words. Monitoring agents parse the answers, so
// they have ZooKeeper's layout.
var words = map[string]func(*Server, io.Writer){
	"ruok": func(_ *Server, w io.Writer) { fmt.Fprint(w, "imok") },
	"isro": func(_ *Server, w io.Writer) { fmt.Fprint(w, "rw") },
	"envi": (*Server).envi,
	"conf": (*Server).conf,
	"srvr": (*Server).srvr,
	"stat": (*Server).stat,
	"mntr": (*Server).mntr,
	"wchs": (*Server).wchs,
	"cons": (*Server).cons,
	"dump": (*Server).dump,
}

// answerWord serves a four-letter word, which stands where a client's first
// length prefix would.
func (s *Server) answerWord(c *conn, word string) {
	write := words[word]
	if write == nil {
		s.reject(c, "neither a handshake nor a known four-letter word")
		return
	}
	s.countReceived(c)
	var answer bytes.Buffer
	write(s, &answer)
	s.queue(c, append(c.out, answer.Bytes()...))
	s.finish(c)
}

func (*Server) envi(w io.Writer) {
	fmt.Fprintf(w, "Environment:\nzookeeper.version=%s\ngo.version=%s\nos.name=%s\nos.arch=%s\n",
		version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func (s *Server) conf(w io.Writer) {
	_, port, _ := net.SplitHostPort(s.addr)
	securePort := "-1"
	if s.tls != nil {
		port, securePort = securePort, port
	}
	fmt.Fprintf(w, `clientPort=%s
secureClientPort=%s
dataDir=%[3]s
dataLogDir=%[3]s
tickTime=%d
maxClientCnxns=0
minSessionTimeout=%d
maxSessionTimeout=%d
clientPortListenBacklog=-1
serverId=%d
`, port, securePort, s.dataDir, s.tick.Milliseconds(), s.minTimeout.Milliseconds(), s.maxTimeout.Milliseconds(), serverID)
}

func (s *Server) srvr(w io.Writer) {
	fmt.Fprintf(w, "Zookeeper version: %s\n", version)
	s.writeSummary(w)
}

func (s *Server) stat(w io.Writer) {
	fmt.Fprintf(w, "Zookeeper version: %s\nClients:\n", version)
	for _, c := range s.connsByAge() {
		fmt.Fprintf(w, " %s)\n", describeTraffic(c))
	}
	fmt.Fprintln(w)
	s.writeSummary(w)
}

func (s *Server) writeSummary(w io.Writer) {
	latency := &s.traffic.latency
	fmt.Fprintf(w, `Latency min/avg/max: %d/%.4f/%d
Received: %d
Sent: %d
Connections: %d
Outstanding: %d
Zxid: %#x
Mode: standalone
Node count: %d
`, latency.least.Milliseconds(), latency.averageMillis(), latency.most.Milliseconds(),
		s.traffic.received, s.traffic.sent, len(s.conns), s.outstanding(), s.tree.Zxid(), s.tree.Len())
}

type metric struct {
	name  string
	value int64
}

func (s *Server) mntr(w io.Writer) {
	stats, latency := s.stats(), &s.traffic.latency
	fmt.Fprintf(w, "zk_version\t%s\nzk_server_state\tstandalone\nzk_avg_latency\t%.4f\n", version, latency.averageMillis())
	for _, m := range append([]metric{
		{"min_latency", latency.least.Milliseconds()},
		{"max_latency", latency.most.Milliseconds()},
		{"outstanding_requests", int64(s.outstanding())},
		{"uptime", time.Since(s.started).Milliseconds()},
		{"packets_received", s.traffic.received},
		{"packets_sent", s.traffic.sent},
		{"num_alive_connections", int64(stats.Connections)},
		{"global_sessions", int64(stats.Sessions)},
		{"znode_count", int64(stats.Nodes)},
		{"watch_count", int64(stats.Watches)},
		{"ephemerals_count", int64(stats.Ephemerals)},
		{"approximate_data_size", s.tree.DataSize()},
	}, descriptorMetrics()...) {
		fmt.Fprintf(w, "zk_%s\t%d\n", m.name, m.value)
	}
}

func (s *Server) wchs(w io.Writer) {
	watchers, paths, watches := s.watches.DataSummary()
	fmt.Fprintf(w, "%d connections watching %d paths\nTotal watches:%d\n", watchers, paths, watches)
}
