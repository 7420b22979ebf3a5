package embedded

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// opNames are ZooKeeper's abbreviations.
var opNames = map[wire.OpCode]string{
	0: "SESS", wire.OpPing: "PING", wire.OpClose: "CLOS", wire.OpSync: "SYNC",
	wire.OpCreate: "CREA", wire.OpCreate2: "CREA", wire.OpCreateContainer: "CREA", wire.OpCreateTTL: "CREA",
	wire.OpDelete: "DELE", wire.OpSetData: "SETD", wire.OpSetACL: "SETA", wire.OpMulti: "MULT",
	wire.OpExists: "EXIS", wire.OpGetData: "GETD", wire.OpGetACL: "GETA", wire.OpMultiRead: "MLTR",
	wire.OpGetChildren: "GETC", wire.OpGetChildren2: "GETC", wire.OpGetAllChildrenNumber: "GETACN",
	wire.OpSetWatches: "SETW", wire.OpSetWatches2: "STW2", wire.OpAddWatch: "ADDW",
	wire.OpCheckWatches: "CHKW", wire.OpRemoveWatches: "REMW", wire.OpGetEphemerals: "GETE",
}

func (s *Server) connsByAge() []*conn {
	return slices.SortedFunc(maps.Keys(s.conns), func(a, b *conn) int { return a.established.Compare(b.established) })
}

// describeTraffic leaves its parenthesis open. The number in brackets is 1 if
// the server is reading from the connection.
func describeTraffic(c *conn) string {
	reading := 0
	if c.session != nil && !c.paused {
		reading = 1
	}
	return fmt.Sprintf("/%s[%d](queued=%d,recved=%d,sent=%d",
		c.socket.RemoteAddr(), reading, len(c.unanswered), c.traffic.received, c.traffic.sent)
}

// cons lists only connections with a session: go-zookeeper's parser fails on others.
func (s *Server) cons(w io.Writer) {
	for _, c := range s.connsByAge() {
		if c.session == nil {
			continue
		}
		latency := &c.traffic.latency
		fmt.Fprintf(w, " %s,sid=%#x,lop=%s,est=%d,to=%d,lcxid=%#x,lzxid=%#x,lresp=%d,llat=%d,minlat=%d,avglat=%d,maxlat=%d)\n",
			describeTraffic(c), c.session.ID, cmp.Or(opNames[c.last.op], "NA"), c.established.UnixMilli(), c.session.TimeoutMillis,
			c.last.xid, c.last.zxid, max(c.last.answered.UnixMilli(), 0),
			latency.last.Milliseconds(), latency.least.Milliseconds(), int64(latency.averageMillis()), latency.most.Milliseconds())
	}
	fmt.Fprintln(w)
}

func (s *Server) dump(w io.Writer) {
	ids := slices.Sorted(maps.Keys(s.sessions))
	sessions, conns := expirySets{}, expirySets{}
	for _, id := range ids {
		sess := s.sessions[id]
		sessions.add(s.expiry(sess), fmt.Sprintf("%#x", id))
		if sess.conn != nil {
			conns.add(s.expiry(sess), fmt.Sprintf("ip: /%s sessionId: %#x", sess.conn.socket.RemoteAddr(), id))
		}
	}
	fmt.Fprint(w, "SessionTracker dump:\nSession ")
	sessions.write(w)

	// Whoever asks has not logged in, and learns no name that an ACL hides.
	owned := s.tree.PublicEphemerals()
	fmt.Fprintf(w, "ephemeral nodes dump:\nSessions with Ephemerals (%d):\n", len(owned))
	for _, id := range slices.Sorted(maps.Keys(owned)) {
		fmt.Fprintf(w, "%#x:\n", id)
		writeIndented(w, owned[id])
	}

	fmt.Fprint(w, "Connections dump:\nConnections ")
	conns.write(w)
}

// expirySets groups lines by the Unix second at which their session is to expire.
type expirySets map[int64][]string

func (e expirySets) add(due time.Time, line string) { e[due.Unix()] = append(e[due.Unix()], line) }

func (e expirySets) write(w io.Writer) {
	total := 0
	for _, lines := range e {
		total += len(lines)
	}
	fmt.Fprintf(w, "Sets (%d)/(%d):\n", len(e), total)
	for _, due := range slices.Sorted(maps.Keys(e)) {
		fmt.Fprintf(w, "%d expire at %s:\n", len(e[due]), time.Unix(due, 0).Format("Mon Jan 02 15:04:05 MST 2006"))
		writeIndented(w, e[due])
	}
}

func writeIndented(w io.Writer, lines []string) {
	for _, line := range lines {
		fmt.Fprintf(w, "\t%s\n", line)
	}
}
