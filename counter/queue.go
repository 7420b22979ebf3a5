package counter

import (
	"context"
	"slices"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// queues has an entry for each counter with changes in progress. Through it the
// calls of one process share a read and a write, instead of racing for the version.
var (
	queuesMu sync.Mutex
	queues   = map[queueKey]*queue{}
)

type queueKey struct {
	conn zkrecipes.Conn
	path string
}

// queue is the changes that one goroutine serves. queuesMu guards it.
type queue struct {
	key     queueKey
	waiting []*change
	taken   []*change
	callers int
	cancel  context.CancelCauseFunc
}

// change is one call of Add or CompareAndSet.
type change struct {
	apply       func(value int64) (int64, error)
	result      outcome // if the write that carries it applies
	taken, left bool
	done        chan outcome
}

type outcome struct {
	value int64
	err   error
}

// submit queues a change and waits for its outcome.
func (c *Counter) submit(ctx context.Context, apply func(int64) (int64, error)) outcome {
	if ctx.Err() != nil {
		return outcome{err: zkconn.Ended(ctx)}
	}
	ch := &change{apply: apply, done: make(chan outcome, 1)}
	queuesMu.Lock()
	q := queues[c.key]
	if q == nil {
		// One caller's deadline must not fail the others.
		shared, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		q = &queue{key: c.key, cancel: cancel}
		queues[c.key] = q
		go c.serve(shared, q)
	}
	q.waiting = append(q.waiting, ch)
	q.callers++
	queuesMu.Unlock()

	select {
	case result := <-ch.done:
		return result
	case <-ctx.Done():
		q.giveUp(ch, zkconn.Ended(ctx))
		return <-ch.done
	}
}

func (q *queue) giveUp(ch *change, cause error) {
	queuesMu.Lock()
	defer queuesMu.Unlock()
	if ch.left {
		return
	}
	q.depart(ch)
	switch q.stopIfIdle(cause); {
	case !ch.taken:
		q.waiting = slices.DeleteFunc(q.waiting, func(other *change) bool { return other == ch })
		ch.answer(outcome{err: cause})
	case q.callers > 0:
		ch.answer(outcome{err: zkconn.Because(zkrecipes.ErrUnknownOutcome, "%w", cause)})
	default:
		// The write is cancelled now, and will say whether it had been sent.
	}
}

func (q *queue) depart(ch *change) {
	ch.left = true
	q.callers--
}

// stopIfIdle stops the queue's goroutine once the last caller has gone.
func (q *queue) stopIfIdle(cause error) {
	if q.callers == 0 && queues[q.key] == q {
		delete(queues, q.key)
		q.cancel(cause)
	}
}

// answer drops all but the first outcome.
func (ch *change) answer(result outcome) {
	select {
	case ch.done <- result:
	default:
	}
}

// take returns the waiting changes in order. From here on they may be on the wire.
func (q *queue) take() []*change {
	queuesMu.Lock()
	defer queuesMu.Unlock()
	q.taken, q.waiting = q.waiting, nil
	for _, ch := range q.taken {
		ch.taken = true
	}
	return q.taken
}

// finish gives the taken changes their results, or else the error. It returns how
// many callers there would be if they all came back.
func (q *queue) finish(err error) (expected int) {
	queuesMu.Lock()
	defer queuesMu.Unlock()
	expected = q.callers
	for _, ch := range q.taken {
		if err != nil {
			ch.result = outcome{err: err}
		}
		if ch.answer(ch.result); !ch.left {
			q.depart(ch)
		}
	}
	q.taken = nil
	return expected
}

// gather lets the callers that were just answered queue their next changes, and
// stops the queue if nobody came.
func (q *queue) gather(expected int) {
	gather.Callers(expected, func() int {
		queuesMu.Lock()
		defer queuesMu.Unlock()
		return q.callers
	})
	queuesMu.Lock()
	defer queuesMu.Unlock()
	q.stopIfIdle(nil)
}

// putBack makes the taken changes wait again, after a write that did not apply.
func (q *queue) putBack(ctx context.Context) {
	queuesMu.Lock()
	defer queuesMu.Unlock()
	for _, ch := range q.taken {
		if ch.taken = false; q.callers == 0 {
			ch.answer(outcome{err: context.Cause(ctx)})
		}
	}
	q.waiting = append(slices.DeleteFunc(q.taken, func(ch *change) bool { return ch.left }), q.waiting...)
	q.taken = nil
}
