package session

import (
	"fmt"
	"math"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const keptBufferSize = 32 << 10

// pipe is the traffic of one connection: frames to send, and requests that
// await their replies in order.
type pipe struct {
	link    *driver.Link
	out     wire.Codec
	lastXid int32
	pending []request
}

type request struct {
	xid  int32
	code wire.OpCode
	sent time.Time
	// settle gets nil if the connection ended first.
	settle func(*reply)
}

// reply is a decoded answer: one result for a plain request, and one for each
// operation of a multi.
type reply struct {
	zxid     int64
	size     int
	results  []wire.Result
	tooLarge error
}

// failure returns the operation that failed a write, and its code.
func (r *reply) failure() (index int, code wire.ErrCode) {
	for i := range r.results {
		if code := r.results[i].Err; code != wire.OK {
			return i, code
		}
	}
	return 0, wire.OK
}

// send queues a request for the pump.
func (p *pipe) send(code wire.OpCode, encode func(*wire.Codec), settle func(*reply)) {
	if p.lastXid == math.MaxInt32 {
		p.lastXid = 0
	}
	p.lastXid = max(p.lastXid+1, driver.FirstXid)
	start := p.out.BeginFrame()
	p.out.RequestHeader(&wire.RequestHeader{Xid: p.lastXid, Op: code})
	encode(&p.out)
	p.out.EndFrame(start)
	p.pending = append(p.pending, request{xid: p.lastXid, code: code, sent: time.Now(), settle: settle})
}

// sendOp sends a single operation. A server answers a check only inside a multi.
func (p *pipe) sendOp(op wire.Op, settle func(*reply)) {
	if op.Code != wire.OpCheck {
		p.send(op.Code, func(c *wire.Codec) { c.Op(&op) }, settle)
		return
	}
	p.send(wire.OpMulti, func(c *wire.Codec) {
		c.MultiOp(&op)
		c.EndMulti()
	}, settle)
}

func (s *Session) wakePump() {
	select {
	case s.work <- struct{}{}:
	default:
	}
}

// pump is the only writer of requests. Whatever is queued while it writes
// leaves together in its next turn.
func (s *Session) pump() {
	var spare []byte
	for {
		select {
		case <-s.work:
		case <-s.life.Done():
			return
		}
		s.mu.Lock()
		s.gatherWrites()
		p := s.pipe
		if p == nil {
			s.mu.Unlock()
			continue
		}
		s.sendWrites()
		s.sendReads()
		s.removeUnusedWatches()
		frames := p.out.Bytes()
		p.out = wire.Encoder(spare)
		s.mu.Unlock()

		if len(frames) > 0 {
			p.link.Send(frames)
		}
		spare = frames[:0]
		if cap(spare) > keptBufferSize {
			spare = nil
		}
	}
}

func (s *Session) receive(header wire.ReplyHeader, body []byte, tooLarge error) {
	p := s.pipe
	if p == nil {
		return
	}
	if len(p.pending) == 0 || p.pending[0].xid != header.Xid {
		s.disconnect(fmt.Errorf("reply %d is out of order", header.Xid))
		return
	}
	asked := p.pending[0]
	answer := reply{zxid: header.Zxid, size: len(body), tooLarge: tooLarge}
	var err error
	if tooLarge == nil {
		answer.results, err = decodeResults(asked.code, header.Err, body)
	} else if isWrite(asked.code) {
		err = tooLarge
	}
	s.recognizeLocalSession(&answer)
	_, code := answer.failure()
	switch {
	case err != nil:
		s.disconnect(err)
	case code.Transient():
		s.disconnect(fmt.Errorf("the server answered with code %d", code))
	case code == wire.ErrSessionExpired:
		s.end(zkconn.ErrSessionExpired)
	default:
		p.pending[0] = request{}
		p.pending = p.pending[1:]
		s.heard(asked.sent, isWrite(asked.code) && passedQuorum(code))
		s.client.metrics.answered(isWrite(asked.code), s.lastHeard.Sub(asked.sent))
		asked.settle(&answer)
	}
}

func decodeResults(code wire.OpCode, outcome wire.ErrCode, body []byte) ([]wire.Result, error) {
	results := []wire.Result{{Code: code, Err: outcome}}
	decoder := wire.Decoder(body)
	switch {
	case outcome != wire.OK:
	case code == wire.OpMulti || code == wire.OpMultiRead:
		results[0] = wire.Result{}
		for decoder.MultiResult(&results[len(results)-1]) {
			results = append(results, wire.Result{})
		}
		results = results[:len(results)-1]
	default:
		decoder.Result(&results[0])
	}
	return results, decoder.Err()
}

func isWrite(code wire.OpCode) bool {
	return code.IsCreate() || code == wire.OpMulti || code == wire.OpDelete || code == wire.OpSetData || code == wire.OpSetACL
}

// passedQuorum lists the outcomes that only the leader gives, and commits like a success.
func passedQuorum(code wire.ErrCode) bool {
	switch code {
	case wire.OK, wire.ErrNoNode, wire.ErrNodeExists, wire.ErrBadVersion, wire.ErrNotEmpty, wire.ErrNoAuth:
		return true
	}
	return false
}

// abandonPipe tells every request in flight, and every watcher, that the connection is gone.
func (s *Session) abandonPipe() {
	p := s.pipe
	if p == nil {
		return
	}
	s.pipe = nil
	for _, lost := range p.pending {
		lost.settle(nil)
	}
	s.suspendWrites()
	s.resetWatches()
}
