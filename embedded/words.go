package embedded

import (
	"fmt"
	"runtime"
	"time"
)

// version names the ZooKeeper release that the server imitates. Clients parse
// it, so it has the shape of a real one, with the date of that release.
const version = "3.9.6-embedded, built on 09/03/2026 19:29 UTC"

// answerWord serves a four-letter word, which stands where a client's first
// length prefix would.
func (s *Server) answerWord(c *conn, word string) {
	var answer string
	switch word {
	case "ruok":
		answer = "imok"
	case "isro":
		answer = "rw"
	case "envi":
		answer = fmt.Sprintf("Environment:\nzookeeper.version=%s\ngo.version=%s\nos.name=%s\nos.arch=%s\n",
			version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	case "srvr":
		answer = s.srvr()
	case "mntr":
		answer = s.mntr()
	default:
		s.reject(c, "neither a handshake nor one of ruok, isro, envi, srvr and mntr")
		return
	}
	s.queue(c, append(c.out, answer...))
	s.finish(c)
}

// srvr must have these lines for parsers to accept it. Latency and outstanding
// requests are zero because a request is applied as it is read.
func (s *Server) srvr() string {
	return fmt.Sprintf(`Zookeeper version: %s
Latency min/avg/max: 0/0.0/0
Received: %d
Sent: %d
Connections: %d
Outstanding: 0
Zxid: %#x
Mode: standalone
Node count: %d
`, version, s.traffic.received, s.traffic.sent, len(s.conns), s.tree.Zxid(), s.tree.Len())
}

func (s *Server) mntr() string {
	stats := s.stats()
	answer := "zk_version\t" + version + "\nzk_server_state\tstandalone\n"
	for _, metric := range []struct {
		name  string
		value int64
	}{
		{"uptime", time.Since(s.started).Milliseconds()},
		{"packets_received", s.traffic.received},
		{"packets_sent", s.traffic.sent},
		{"num_alive_connections", int64(stats.Connections)},
		{"global_sessions", int64(stats.Sessions)},
		{"znode_count", int64(stats.Nodes)},
		{"watch_count", int64(stats.Watches)},
		{"ephemerals_count", int64(stats.Ephemerals)},
	} {
		answer += fmt.Sprintf("zk_%s\t%d\n", metric.name, metric.value)
	}
	return answer
}
