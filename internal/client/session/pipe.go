package session

import (
	"fmt"
	"math"
	"slices"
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
	lastXid *int32 // the session's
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
	zxid         int64
	sent         time.Time // its request
	passedQuorum bool
	results      []wire.Result
	tooLarge     error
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

// throttled reports whether the server was too busy to look at the request.
func (r *reply) throttled() bool {
	_, code := r.failure()
	return code == wire.ErrThrottled
}

// placeOf finds a reply's request, or returns -1. Replies come in order, except
// that a server with enableEagerACLCheck refuses a write as soon as it arrives.
func (p *pipe) placeOf(header wire.ReplyHeader) int {
	place := slices.IndexFunc(p.pending, func(r request) bool { return r.xid == header.Xid })
	if place > 0 && (header.Err == wire.OK || !isWrite(p.pending[place].code)) {
		return -1
	}
	return place
}

func (p *pipe) remove(place int) {
	copy(p.pending[1:], p.pending[:place])
	p.pending[0] = request{}
	p.pending = p.pending[1:]
}

// send queues a request for the pump.
func (p *pipe) send(code wire.OpCode, encode func(*wire.Codec), settle func(*reply)) {
	xid := max(*p.lastXid%math.MaxInt32+1, driver.FirstXid)
	*p.lastXid = xid
	start := p.out.BeginFrame()
	p.out.RequestHeader(&wire.RequestHeader{Xid: xid, Op: code})
	encode(&p.out)
	p.out.EndFrame(start)
	p.pending = append(p.pending, request{xid: xid, code: code, sent: time.Now(), settle: settle})
}

// sendOp sends a single operation. A write goes inside a multi: a server answers
// a check only there, and never refuses a multi ahead of its turn.
func (p *pipe) sendOp(op wire.Op, settle func(*reply)) {
	if op.Code != wire.OpCheck && !isWrite(op.Code) {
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
		if !s.throttle.pausing() {
			s.sendWrites()
			s.sendReads()
			s.removeUnusedWatches()
		}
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
	place := p.placeOf(header)
	if place < 0 {
		s.disconnect(fmt.Errorf("reply %d is out of order", header.Xid))
		return
	}
	asked := p.pending[place]
	answer := reply{zxid: header.Zxid, sent: asked.sent, passedQuorum: passedQuorum(asked.code, header), tooLarge: tooLarge}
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
	case answer.throttled():
		p.remove(place)
		s.lastHeard = time.Now()
		s.slowDown(asked.sent)
		asked.settle(&answer)
	case code.Transient():
		s.disconnect(fmt.Errorf("the server answered with code %d", code))
	case code == wire.ErrSessionExpired:
		s.end(zkconn.ErrSessionExpired)
	default:
		p.remove(place)
		s.throttle.served()
		s.heard(asked.sent, answer.passedQuorum)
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

// passedQuorum reports whether a reply can only have come after a commit. A
// transaction that fails is committed too, and has no error in its header: every
// kind of server builds its results from the committed record. Any error in the
// header may be the server's own: with enableEagerACLCheck, a follower that has
// lost its leader still refuses writes.
func passedQuorum(asked wire.OpCode, header wire.ReplyHeader) bool {
	return isWrite(asked) && header.Err == wire.OK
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
