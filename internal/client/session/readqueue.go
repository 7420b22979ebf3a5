package session

import (
	"context"
	"maps"
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

type read struct {
	code    wire.OpCode
	path    string
	watcher subscriber // zero without a watch
	sampled int        // the size of a neighbour's reply, or 0
}

// varies reports whether the reply can be large.
func (r *read) varies() bool { return r.code == wire.OpGetData || r.code == wire.OpGetChildren }

func (r *read) mergeable() bool { return r.watcher.Notifier == nil && r.varies() }

// readCall is one caller's reads.
type readCall struct {
	reads          []read
	results        []zkconn.Result
	sent, answered int
	attempt        int   // tells replies from before a restart apart
	alone          bool  // merging made a reply too large
	pipe           *pipe // where its reads so far were sent
	queued         bool
	finished       bool
	err            error
	done           chan struct{}
}

func newReadCall(reads []read) *readCall {
	return &readCall{reads: reads, results: make([]zkconn.Result, len(reads)), done: make(chan struct{})}
}

func (c *readCall) finish(err error) {
	if !c.finished {
		c.finished, c.err = true, err
		close(c.done)
	}
}

// sentRead is a read in flight, and the other calls that asked for the same listing.
type sentRead struct {
	call    *readCall
	index   int
	attempt int
	sharers *[]sentRead
}

func (r sentRead) read() *read { return &r.call.reads[r.index] }

type readQueue struct {
	calls     []*readCall
	withdrawn int
	budget    readBudget
}

func (s *Session) queueRead(call *readCall) {
	if s.life.Err() != nil {
		call.finish(context.Cause(s.life))
	} else if !call.queued {
		call.queued = true
		s.reads.calls = append(s.reads.calls, call)
		s.wakePump()
	}
}

// withdrawRead sweeps now and then, so that a long outage cannot pile up cancelled calls.
func (s *Session) withdrawRead(call *readCall, cause error) {
	call.finish(cause)
	q := &s.reads
	q.withdrawn++
	if q.withdrawn > len(q.calls)/2 {
		q.calls, q.withdrawn = slices.DeleteFunc(q.calls, func(c *readCall) bool { return c.finished }), 0
	}
}

func (s *Session) failReads(cause error) {
	for _, call := range s.reads.calls {
		call.finish(cause)
	}
	s.reads.calls = nil
}

// sendReads gives the calls turns, so that a long one does not hold up the rest.
func (s *Session) sendReads() {
	q, out := &s.reads, readSender{session: s}
	for len(q.calls) > 0 && s.hasRoomForReads() {
		call := q.calls[0]
		q.calls[0], q.calls = nil, q.calls[1:]
		if !call.finished {
			out.addSome(call)
		}
		call.queued = !call.finished && call.sent < len(call.reads)
		if call.queued {
			q.calls = append(q.calls, call)
		}
	}
	out.flush()
}

func (s *Session) settleReads(reads []sentRead, spent cost, answer *reply) {
	q := &s.reads
	q.budget.inFlight = q.budget.inFlight.plus(cost{-spent.bytes, -spent.weight})
	bytes := 0
	for i, r := range reads {
		var result *zkconn.Result // nil to ask again
		switch {
		case answer == nil:
			q.budget.forget(r.read())
		case answer.throttled():
		case len(answer.results) == len(reads):
			size := replySize(&answer.results[i])
			bytes += size
			if answer.results[i].Err == wire.OK || !q.budget.knows(r.read()) {
				q.budget.observe(r.read(), size)
			}
			result = s.resultOf(r.read(), &answer.results[i], answer.zxid)
		case len(reads) == 1:
			result = &zkconn.Result{Err: answer.tooLarge}
		}
		s.settleRead(r, result, answer)
		if r.sharers != nil {
			for _, sharer := range *r.sharers {
				s.settleRead(sharer, result, answer)
			}
		}
	}
	if answer != nil {
		q.budget.pace(bytes, s.lastHeard.Sub(answer.sent), s.holds.lease.timeout)
	}
	if len(q.calls) > 0 {
		s.wakePump()
	}
}

func (s *Session) resultOf(r *read, found *wire.Result, zxid int64) *zkconn.Result {
	result := &zkconn.Result{
		Err: driver.FromCode(found.Err), Zxid: zxid,
		Data: found.Data, Stat: found.Stat, ACL: found.ACL, Children: slices.DeleteFunc(found.Children, isHidden),
	}
	switch {
	case found.Code == wire.OpGetChildren:
		result.Owned = maps.Clone(s.owned.byDir[r.path])
	case r.code == wire.OpAddWatch && (found.Err == wire.ErrMarshalling || found.Err == wire.ErrUnimplemented):
		result.Err = zkconn.Because(zkconn.ErrUnsupported, "it has no recursive watches; is its watchManagerName WatchManagerOptimized?")
	}
	return result
}

func (s *Session) settleRead(r sentRead, result *zkconn.Result, answer *reply) {
	call := r.call
	if call.finished || call.attempt != r.attempt {
		return
	}
	if result != nil {
		call.results[r.index] = *result
		call.answered++
		if call.answered == len(call.reads) {
			call.finish(nil)
		}
		return
	}
	call.attempt, call.sent = call.attempt+1, call.answered
	call.alone = call.alone || answer != nil && !answer.throttled()
	s.queueRead(call)
}
