package batch

import (
	"context"
	"slices"
)

// Round is one turn of a worker. Calls that it takes and leaves unanswered wait
// again afterwards, in their old order, so it must answer all that it may have applied.
type Round[In, Out any] struct {
	queue  *Queue[In, Out]
	ctx    context.Context
	cancel context.CancelCauseFunc

	// The queue's mutex guards these.
	taken    []*Call[In, Out]
	inFlight int // of the taken, whose callers still wait
	served   int
}

// Context ends when no caller is left that the round works for.
func (r *Round[In, Out]) Context() context.Context { return r.ctx }

// Waiting counts the calls that are not taken.
func (r *Round[In, Out]) Waiting() int { return r.queue.Len() }

// Take returns the oldest calls for as long as fits accepts them, and at least
// one if any waits. A nil fits takes all. From here on they may be on the wire.
func (r *Round[In, Out]) Take(fits func(In) bool) []*Call[In, Out] {
	q := r.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	start := len(r.taken)
	// After the context has ended, those who wait came later, and need a round of their own.
	for q.waiting.Len() > 0 && r.ctx.Err() == nil {
		call := q.waiting.Front().Value.(*Call[In, Out])
		full := fits != nil && !fits(call.In)
		if full && len(r.taken) > start {
			break
		}
		q.waiting.Remove(call.place)
		call.state = inFlight
		r.taken = append(r.taken, call)
		r.inFlight++
	}
	return r.taken[start:]
}

// Answer ends a call that was taken.
func (r *Round[In, Out]) Answer(call *Call[In, Out], out Out, err error) {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	r.served++
	r.queue.answer(call, out, err)
}

// Offer answers the oldest call that waits, and returns false if none does.
func (r *Round[In, Out]) Offer(out Out) bool {
	q := r.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting.Len() == 0 {
		return false
	}
	r.served++
	q.answer(q.waiting.Front().Value.(*Call[In, Out]), out, nil)
	return true
}

// Fail ends the calls that were taken, or else all that wait, with an error.
func (r *Round[In, Out]) Fail(err error) {
	calls := r.taken
	if len(calls) == 0 {
		calls = r.Take(nil)
	}
	for _, call := range calls {
		r.Answer(call, *new(Out), err)
	}
}

// end returns how many calls would wait if the round's callers came back.
func (r *Round[In, Out]) end() (expected int) {
	q := r.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, call := range slices.Backward(r.taken) {
		switch call.state {
		case cancelled:
			q.answer(call, *new(Out), context.Cause(r.ctx))
		case inFlight:
			call.state, call.place = waiting, q.waiting.PushFront(call)
		}
	}
	r.cancel(nil)
	q.round = nil
	return r.served + q.waiting.Len()
}
