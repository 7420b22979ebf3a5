// Package batch lets concurrent callers share requests. One goroutine serves
// them in rounds, and runs only while some wait.
package batch

import (
	"container/list"
	"context"
	"iter"
	"sync"

	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Queue holds the calls. The zero value is ready.
type Queue[In, Out any] struct {
	mu      sync.Mutex
	waiting list.List // of *Call[In, Out]
	serving bool
	round   *Round[In, Out] // nil between rounds
}

// Worker ranges over all the rounds. It may keep state from one to the next, and
// clean up after the last. Two never run at once on a queue.
type Worker[In, Out any] func(rounds iter.Seq[*Round[In, Out]])

// Call is one caller's request.
type Call[In, Out any] struct {
	In In

	state callState
	place *list.Element // while it is waiting
	out   Out
	err   error
	done  chan struct{}
}

type callState int

const (
	waiting   callState = iota
	inFlight            // taken by the round
	cancelled           // in flight, and its caller stays only to hear the outcome
	answered
)

// Submit queues a call and waits for its answer. It starts serve unless a worker runs.
//
// A caller whose context ends while its call is in flight gets ErrUnknownOutcome.
// But the last of a round's callers ends the round, and learns what came of it.
func (q *Queue[In, Out]) Submit(ctx context.Context, in In, serve Worker[In, Out]) (out Out, err error) {
	if ctx.Err() != nil {
		return out, zkconn.Ended(ctx)
	}
	call := &Call[In, Out]{In: in, done: make(chan struct{})}
	q.mu.Lock()
	call.place = q.waiting.PushBack(call)
	if !q.serving {
		q.serving = true
		// One caller's deadline must not fail the others.
		go q.run(context.WithoutCancel(ctx), serve)
	}
	q.mu.Unlock()
	select {
	case <-call.done:
	case <-ctx.Done():
		q.withdraw(call, zkconn.Ended(ctx))
		<-call.done
	}
	return call.out, call.err
}

func (q *Queue[In, Out]) withdraw(call *Call[In, Out], cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.round
	switch {
	case call.state == answered:
	case call.state == waiting:
		q.answer(call, *new(Out), cause)
		if r != nil && r.inFlight == 0 && q.waiting.Len() == 0 {
			r.cancel(cause)
		}
	case r.inFlight > 1:
		q.answer(call, *new(Out), zkconn.Because(zkconn.ErrUnknownOutcome, "%w", cause))
	default:
		call.state = cancelled
		r.cancel(cause)
	}
}

func (q *Queue[In, Out]) answer(call *Call[In, Out], out Out, err error) {
	switch call.state {
	case answered:
		return
	case waiting:
		q.waiting.Remove(call.place)
	default:
		q.round.inFlight--
	}
	call.state, call.out, call.err = answered, out, err
	close(call.done)
}

func (q *Queue[In, Out]) run(ctx context.Context, serve Worker[In, Out]) {
	for {
		serve(func(yield func(*Round[In, Out]) bool) {
			for r := q.begin(ctx); r != nil; r = q.begin(ctx) {
				yield(r)
				// The callers that were just answered get to queue their next calls.
				gather.Callers(r.end(), q.Len)
			}
		})
		stopped := q.stopIfIdle()
		if stopped {
			return
		}
	}
}

// begin returns nil if nobody waits.
func (q *Queue[In, Out]) begin(ctx context.Context) *Round[In, Out] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting.Len() == 0 {
		return nil
	}
	r := &Round[In, Out]{queue: q}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	q.round = r
	return r
}

func (q *Queue[In, Out]) stopIfIdle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.serving = q.waiting.Len() > 0
	return !q.serving
}

// Len counts the calls that wait.
func (q *Queue[In, Out]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting.Len()
}
