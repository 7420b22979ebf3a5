package embedded

import (
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/server/tree"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// request is one request while it is being served.
type request struct {
	wire.RequestHeader
	conn *conn
	body wire.Codec
	now  int64
}

func (s *Server) serveRequest(c *conn, frame []byte, now int64) {
	r := request{conn: c, body: wire.Decoder(frame), now: now}
	r.body.RequestHeader(&r.RequestHeader)
	if r.body.Err() != nil {
		s.reject(c, "malformed request")
		return
	}
	switch r.Op {
	case wire.OpMulti:
		s.serveMulti(&r)
	case wire.OpMultiRead:
		s.serveMultiRead(&r)
	case wire.OpSetWatches, wire.OpSetWatches2:
		s.serveSetWatches(&r)
	case wire.OpWhoAmI:
		out, start := s.beginReply(&r, wire.OK)
		out.Identities(new(c.caller.Identities()))
		s.send(c, &out, start)
	case wire.OpReconfig:
		s.reply(&r, wire.ErrReconfigDisabled, nil)
	case wire.OpCheck: // exists only inside a multi
		s.refuse(&r, wire.ErrUnimplemented)
	default:
		s.serveOp(&r)
	}
}

func (s *Server) serveOp(r *request) {
	op, result := wire.Op{Code: r.Op}, wire.Result{Code: r.Op}
	r.body.Op(&op)
	if errors.Is(r.body.Err(), wire.ErrUnknownOp) {
		s.refuse(r, wire.ErrUnimplemented)
		return
	}
	if r.body.Err() != nil {
		s.reply(r, wire.ErrMarshalling, nil)
		return
	}

	c, outcome := r.conn, wire.OK
	switch op.Code {
	case wire.OpPing:
	case wire.OpClose:
		s.endSession(c.session, "session closed")
		defer s.finish(c)
	case wire.OpAuth, wire.OpSASL:
		accepted := op.Code == wire.OpAuth && c.caller.Authenticate(op.Scheme, op.Data)
		if !accepted {
			s.refuse(r, wire.ErrAuthFailed)
			return
		}
	case wire.OpAddWatch, wire.OpCheckWatches, wire.OpRemoveWatches:
		outcome = s.watches.Apply(c, &op)
	case wire.OpCreate, wire.OpCreate2, wire.OpCreateContainer, wire.OpCreateTTL,
		wire.OpDelete, wire.OpSetData, wire.OpSetACL:
		var changes []tree.Change
		changes, outcome = s.tree.Write(&c.caller, &op, r.now, &result)
		s.publish(changes)
	default:
		outcome = s.tree.Read(&c.caller, &op, &result)
		s.watches.AfterRead(c, &op, outcome)
	}
	s.reply(r, outcome, &result)
}

func allowedInMulti(code wire.OpCode) bool {
	return code.IsCreate() || code == wire.OpDelete || code == wire.OpSetData || code == wire.OpCheck
}

// decodeOps answers the request itself if it is malformed. The operations are
// valid until the next call.
func (s *Server) decodeOps(r *request, allowed func(wire.OpCode) bool) (ops []wire.Op, ok bool) {
	clear(s.ops)
	s.ops, ok = s.ops[:0], true
	for op := (wire.Op{}); ok && r.body.MultiOp(&op); op = (wire.Op{}) {
		s.ops, ok = append(s.ops, op), allowed(op.Code)
	}
	if !ok || r.body.Err() != nil {
		s.reply(r, wire.ErrMarshalling, nil)
		return nil, false
	}
	return s.ops, true
}

func (s *Server) serveMulti(r *request) {
	ops, ok := s.decodeOps(r, allowedInMulti)
	if !ok {
		return
	}
	s.results = slices.Grow(s.results[:0], len(ops))[:len(ops)]
	s.publish(s.tree.Multi(&r.conn.caller, ops, r.now, s.results))
	out, start := s.beginReply(r, wire.OK)
	for i := range s.results {
		out.MultiResult(&s.results[i])
	}
	out.EndMulti()
	s.send(r.conn, &out, start)
}

func (s *Server) serveSetWatches(r *request) {
	var held wire.SetWatches
	r.body.SetWatches(r.Op, &held)
	if r.body.Err() != nil {
		s.reply(r, wire.ErrMarshalling, nil)
		return
	}
	c := r.conn
	for _, change := range s.watches.Resume(c, s.tree, &held) {
		s.sendEvent(c, &change)
	}
	s.reply(r, wire.OK, &wire.Result{Code: r.Op})
}

// publish follows every transaction, even one that failed: it used up a zxid.
func (s *Server) publish(changes []tree.Change) {
	s.journal.changed()
	if s.watches.Len() == 0 {
		return
	}
	for i := range changes {
		change := &changes[i]
		s.changeCount++
		s.watches.Trigger(change, func(c *conn) {
			if c.lastChange != s.changeCount {
				c.lastChange = s.changeCount // one event, however many watches fired
				s.sendEvent(c, change)
			}
		})
	}
}

// sendEvent drops the event if the client may not read the node. A one-shot
// watch is used up all the same.
func (s *Server) sendEvent(c *conn, change *tree.Change) {
	if !c.caller.May(zk.PermRead, change.ACL) {
		return
	}
	out, start := beginFrame(c, wire.ReplyHeader{Xid: wire.XidEvent, Zxid: change.Zxid})
	out.Event(&wire.Event{Type: change.Type, State: wire.StateConnected, Path: change.Path})
	s.eventsSent++
	s.send(c, &out, start)
}

// reply sends the result only if the outcome is OK.
func (s *Server) reply(r *request, outcome wire.ErrCode, result *wire.Result) {
	out, start := s.beginReply(r, outcome)
	if outcome == wire.OK {
		out.Result(result)
	}
	s.send(r.conn, &out, start)
}

// refuse replies and then closes the connection.
func (s *Server) refuse(r *request, outcome wire.ErrCode) {
	s.reply(r, outcome, nil)
	s.finish(r.conn)
}

func (s *Server) beginReply(r *request, outcome wire.ErrCode) (out wire.Codec, start int) {
	header := wire.ReplyHeader{Xid: r.Xid, Zxid: s.tree.Zxid(), Err: outcome}
	last := &r.conn.last
	last.op, last.zxid = r.Op, header.Zxid
	if r.Xid >= 0 {
		last.xid = r.Xid
	}
	switch {
	case r.Op == wire.OpPing:
		header.Xid = wire.XidPing
	case r.Op == wire.OpAuth:
		header.Zxid = 0
	case outcome == wire.ErrUnimplemented:
		header.Zxid = -1
	}
	return beginFrame(r.conn, header)
}

// beginFrame encodes onto the connection's output. Nothing else may be sent to
// the connection before send.
func beginFrame(c *conn, header wire.ReplyHeader) (out wire.Codec, start int) {
	out = wire.Encoder(c.out)
	start = out.BeginFrame()
	out.ReplyHeader(&header)
	return out, start
}

func (s *Server) send(c *conn, out *wire.Codec, start int) {
	out.EndFrame(start)
	s.sendFrame(c, out.Bytes())
}

func (s *Server) sendFrame(c *conn, out []byte) {
	s.traffic.sent++
	c.traffic.sent++
	s.queue(c, out)
}
