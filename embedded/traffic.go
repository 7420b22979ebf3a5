package embedded

import (
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// traffic is what the server, or one connection, has handled.
type traffic struct {
	received, sent int64 // frames
	latency        latency
}

// latency sums up the times from reading a request to letting its reply go.
type latency struct {
	count                    int64
	total, least, most, last time.Duration
}

func (l *latency) add(d time.Duration) {
	if l.count == 0 || d < l.least {
		l.least = d
	}
	l.count++
	l.total += d
	l.most, l.last = max(l.most, d), d
}

func (l *latency) averageMillis() float64 {
	return 1000 * l.total.Seconds() / float64(max(l.count, 1))
}

// unansweredRequest has been applied, but its reply may not be sent yet.
type unansweredRequest struct {
	arrived time.Time
	end     int // of the reply, in the connection's output
}

// lastRequest describes a connection's latest request.
type lastRequest struct {
	op       wire.OpCode
	xid      int32 // of the latest that is no ping or login
	zxid     int64
	answered time.Time
}

// recordAnswers takes the latency of the requests whose replies are released.
func (s *Server) recordAnswers(c *conn) {
	if len(c.unanswered) == 0 {
		return
	}
	now, count := time.Now(), 0
	for _, request := range c.unanswered {
		if request.end > c.released {
			break
		}
		took := now.Sub(request.arrived)
		s.traffic.latency.add(took)
		c.traffic.latency.add(took)
		c.last.answered = now
		count++
	}
	c.unanswered = slices.Delete(c.unanswered, 0, count)
}

func (s *Server) outstanding() (count int) {
	for c := range s.conns {
		count += len(c.unanswered)
	}
	return count
}
