package session

import "github.com/zkrecipes/zkrecipes/internal/wire"

// readSender merges neighbouring reads into multiReads.
type readSender struct {
	session  *Session
	merged   []sentRead
	cost     cost // of their reply
	bytes    int  // of their request
	listings map[string]*[]sentRead
}

// addSome sends a call's next reads, as many as one request or the budget holds.
// A short call leaves whole, so that it takes one round trip.
func (o *readSender) addSome(call *readCall) {
	s, long := o.session, len(call.reads) > smallCall
	if call.pipe != s.pipe {
		// Starting over keeps the reads behind the watches that they follow.
		call.pipe, call.sent, call.answered = s.pipe, 0, 0
	}
	var added cost
	for call.sent < len(call.reads) && (!long || s.hasRoomForReads() && !s.reads.budget.fillsRequest(added)) {
		added = added.plus(o.add(call, long))
	}
}

// addAll is for the reads that must be right behind a write.
func (o *readSender) addAll(call *readCall) {
	call.pipe = o.session.pipe
	for call.sent < len(call.reads) {
		o.add(call, false)
	}
}

func (o *readSender) add(call *readCall, long bool) cost {
	s, budget := o.session, &o.session.reads.budget
	next := sentRead{call: call, index: call.sent, attempt: call.attempt}
	call.sent++
	r := next.read()
	mergeable := r.mergeable() && !call.alone
	// Only a call's sole read may move up to an earlier place.
	if mergeable && r.code == wire.OpGetChildren && len(call.reads) == 1 {
		if sharers := o.listings[r.path]; sharers != nil {
			*sharers = append(*sharers, next)
			return cost{}
		}
		next.sharers = o.share(r.path)
	}
	if !mergeable {
		o.flush()
	}
	spent := budget.costOf(r, long)
	budget.inFlight, o.cost = budget.inFlight.plus(spent), o.cost.plus(spent)
	o.merged, o.bytes = append(o.merged, next), o.bytes+multiHeaderSize+pathCost(r.path)
	if !mergeable || budget.fillsRequest(o.cost) || o.bytes > s.config.MaxRequest/2 {
		o.flush()
	}
	return spent
}

// share lets later calls for the same listing use this one.
func (o *readSender) share(path string) *[]sentRead {
	if o.listings == nil {
		o.listings = map[string]*[]sentRead{}
	}
	o.listings[path] = new([]sentRead)
	return o.listings[path]
}

func (o *readSender) flush() {
	s, reads, spent := o.session, o.merged, o.cost
	o.merged, o.cost, o.bytes = nil, cost{}, 0
	switch {
	case len(reads) == 1:
		r := reads[0].read()
		op := wire.Op{Code: r.code, Path: r.path, WatchKind: wire.WatchRecursive}
		if r.watcher.Notifier != nil {
			op.Watch = s.beginWatch(r)
		}
		asked := op.Watch
		s.pipe.sendOp(op, func(answer *reply) {
			if r.watcher.Notifier != nil && answer != nil {
				_, outcome := answer.failure()
				s.finishWatch(r, asked, outcome)
			}
			s.settleReads(reads, spent, answer)
		})
	case len(reads) > 1:
		s.pipe.send(wire.OpMultiRead, func(c *wire.Codec) {
			for _, r := range reads {
				c.MultiOp(&wire.Op{Code: r.read().code, Path: r.read().path})
			}
			c.EndMulti()
		}, func(answer *reply) { s.settleReads(reads, spent, answer) })
	}
}
