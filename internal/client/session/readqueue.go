package session

import (
	"context"
	"maps"
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// A server does not cap the reply to a multiRead, so its size follows that of
// recent replies, and starts small.
const (
	maxMergedReads  = 128
	mergedReplySize = 512 << 10
	initialReadSize = 32 << 10
)

type read struct {
	code    wire.OpCode
	path    string
	watcher subscriber // zero without a watch
}

func (r *read) mergeable() bool {
	return r.watcher.Notifier == nil && (r.code == wire.OpGetData || r.code == wire.OpGetChildren)
}

// readCall is one caller's reads.
type readCall struct {
	reads          []read
	results        []zkconn.Result
	sent, answered int
	attempt        int  // tells replies from before a restart apart
	alone          bool // merging made a reply too large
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
	calls       []*readCall
	withdrawn   int
	inFlight    int
	typicalSize int
}

func (q *readQueue) mergeLimit() int {
	return min(max(mergedReplySize/q.typicalSize, 1), maxMergedReads)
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
	limit := q.mergeLimit()
	for len(q.calls) > 0 && q.inFlight < max(4*limit, 32) {
		call := q.calls[0]
		q.calls[0], q.calls = nil, q.calls[1:]
		if !call.finished {
			out.add(call, limit)
		}
		call.queued = !call.finished && call.sent < len(call.reads)
		if call.queued {
			q.calls = append(q.calls, call)
		}
	}
	out.flush()
}

// readSender merges neighbouring reads into multiReads.
type readSender struct {
	session  *Session
	merged   []sentRead
	bytes    int // of the merged reads
	listings map[string]*[]sentRead
}

// add sends up to limit of the call's remaining reads.
func (o *readSender) add(call *readCall, limit int) {
	s := o.session
	for end := min(call.sent+limit, len(call.reads)); call.sent < end; call.sent++ {
		next := sentRead{call: call, index: call.sent, attempt: call.attempt}
		r := next.read()
		mergeable := r.mergeable() && !call.alone
		// Only a call's sole read may move up to an earlier place.
		if mergeable && r.code == wire.OpGetChildren && len(call.reads) == 1 && o.share(&next) {
			continue
		}
		s.reads.inFlight++
		if !mergeable {
			o.flush()
		}
		o.merged, o.bytes = append(o.merged, next), o.bytes+multiHeaderSize+pathCost(r.path)
		if !mergeable || len(o.merged) >= s.reads.mergeLimit() || o.bytes > s.config.MaxRequest/2 {
			o.flush()
		}
	}
}

func (o *readSender) share(r *sentRead) (shared bool) {
	path := r.read().path
	if sharers := o.listings[path]; sharers != nil {
		*sharers = append(*sharers, *r)
		return true
	}
	if o.listings == nil {
		o.listings = map[string]*[]sentRead{}
	}
	r.sharers = new([]sentRead)
	o.listings[path] = r.sharers
	return false
}

func (o *readSender) flush() {
	s, reads := o.session, o.merged
	o.merged, o.bytes = nil, 0
	switch {
	case len(reads) == 1:
		r := reads[0].read()
		op := wire.Op{Code: r.code, Path: r.path, WatchKind: wire.WatchRecursive, Watch: r.watcher.Notifier != nil && s.beginWatch(r)}
		asked := op.Watch
		s.pipe.sendOp(op, func(answer *reply) {
			if r.watcher.Notifier != nil && answer != nil {
				_, outcome := answer.failure()
				s.finishWatch(r, asked, outcome)
			}
			s.settleReads(reads, answer)
		})
	case len(reads) > 1:
		s.pipe.send(wire.OpMultiRead, func(c *wire.Codec) {
			for _, r := range reads {
				c.MultiOp(&wire.Op{Code: r.read().code, Path: r.read().path})
			}
			c.EndMulti()
		}, func(answer *reply) { s.settleReads(reads, answer) })
	}
}

func (s *Session) settleReads(reads []sentRead, answer *reply) {
	q := &s.reads
	q.inFlight -= len(reads)
	if answer != nil && answer.tooLarge == nil {
		// Growth counts at once, and shrinking by quarters.
		q.typicalSize = max(answer.size/len(reads), q.typicalSize/4, 1)
	}
	for i, r := range reads {
		var result *zkconn.Result // nil to ask again
		switch {
		case answer == nil:
		case len(answer.results) == len(reads):
			found := &answer.results[i]
			result = &zkconn.Result{
				Err: driver.FromCode(found.Err), Zxid: answer.zxid,
				Data: found.Data, Stat: found.Stat, ACL: found.ACL, Children: slices.DeleteFunc(found.Children, isHidden),
			}
			if found.Code == wire.OpGetChildren {
				result.Owned = maps.Clone(s.owned.byDir[r.read().path])
			}
		case len(reads) == 1:
			result = &zkconn.Result{Err: answer.tooLarge}
		}
		s.settleRead(r, result, answer != nil)
		if r.sharers != nil {
			for _, sharer := range *r.sharers {
				s.settleRead(sharer, result, answer != nil)
			}
		}
	}
	if len(q.calls) > 0 {
		s.wakePump()
	}
}

func (s *Session) settleRead(r sentRead, result *zkconn.Result, answered bool) {
	switch call := r.call; {
	case call.finished || call.attempt != r.attempt:
	case result == nil:
		// Starting over keeps the reads in order, and behind the watches that they follow.
		call.attempt, call.sent, call.answered, call.alone = call.attempt+1, 0, 0, call.alone || answered
		s.queueRead(call)
	default:
		call.results[r.index] = *result
		call.answered++
		if call.answered == len(call.reads) {
			call.finish(nil)
		}
	}
}
