package seglog

import (
	"container/list"
	"context"
	"errors"
	"sync"

	"github.com/zkrecipes/zkrecipes/internal/gather"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	maxMergedEntries = 250
	maxMergedBytes   = 64 << 10
)

// appendQueue merges concurrent appends, so that they share one check of the
// segment and cannot overfill it.
type appendQueue struct {
	mu       sync.Mutex
	waiting  list.List // of *request
	flushing bool
	tail     tail // the flusher's
}

type request struct {
	ctx     context.Context
	entries [][]byte
	bytes   int
	done    chan error
	batch   *batch // nil while it waits
}

type batch struct {
	requests []*request
	wanted   int // by callers that still wait
	cancel   context.CancelCauseFunc
}

// Append adds the entries once, next to each other, or none of them.
func (l *Log) Append(ctx context.Context, entries [][]byte) error {
	if ctx.Err() != nil {
		return zkconn.Ended(ctx)
	}
	if len(entries) == 0 {
		return nil
	}
	r := &request{ctx: ctx, entries: entries, done: make(chan error, 1)}
	for _, entry := range entries {
		r.bytes += len(entry)
	}
	q := &l.appends
	q.mu.Lock()
	place := q.waiting.PushBack(r)
	if !q.flushing {
		q.flushing = true
		go l.flush()
	}
	q.mu.Unlock()
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return q.withdraw(place)
	}
}

// withdraw may stop a write only for its last caller, who then learns what came of it.
func (q *appendQueue) withdraw(place *list.Element) error {
	q.mu.Lock()
	r := q.waiting.Remove(place).(*request)
	b, ended := r.batch, zkconn.Ended(r.ctx)
	if b == nil {
		q.mu.Unlock()
		return ended
	}
	b.wanted--
	last := b.wanted == 0
	q.mu.Unlock()
	if !last && len(r.done) == 0 {
		return zkconn.Because(zkconn.ErrUnknownOutcome, "%w", ended)
	}
	if last {
		b.cancel(ended)
	}
	return <-r.done
}

func (l *Log) flush() {
	for expected := 0; ; {
		ctx, b := l.appends.next(expected)
		if b == nil {
			return
		}
		outcomes := l.writeMerged(ctx, b.requests)
		b.cancel(nil)
		expected = len(b.requests) + l.appends.length()
		for i, r := range b.requests {
			r.done <- outcomes[i]
		}
	}
}

// writeMerged splits requests that are too much together, so that each is refused only for itself.
func (l *Log) writeMerged(ctx context.Context, requests []*request) []error {
	var entries [][]byte
	for _, r := range requests {
		entries = append(entries, r.entries...)
	}
	err := l.write(ctx, &l.appends.tail, entries, nil)
	tooMuch := errors.Is(err, ErrFull) || errors.Is(err, zkconn.ErrTooLarge) || errors.Is(err, zkconn.ErrQuotaExceeded)
	// An ended context's cause can be any error.
	if half := len(requests) / 2; tooMuch && half > 0 && ctx.Err() == nil {
		return append(l.writeMerged(ctx, requests[:half]), l.writeMerged(ctx, requests[half:])...)
	}
	outcomes := make([]error, len(requests))
	for i := range outcomes {
		outcomes[i] = err
	}
	return outcomes
}

func (q *appendQueue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting.Len()
}

// next returns nil, and ends the flusher's turn, if nothing waits.
func (q *appendQueue) next(expected int) (context.Context, *batch) {
	gather.Callers(expected, q.length)
	q.mu.Lock()
	defer q.mu.Unlock()
	b, entries, bytes := &batch{}, 0, 0
	for q.waiting.Len() > 0 {
		r := q.waiting.Front().Value.(*request)
		entries, bytes = entries+len(r.entries), bytes+r.bytes
		if len(b.requests) > 0 && (entries > maxMergedEntries || bytes > maxMergedBytes) {
			break
		}
		q.waiting.Remove(q.waiting.Front())
		r.batch, b.requests = b, append(b.requests, r)
	}
	if q.flushing = len(b.requests) > 0; !q.flushing {
		return nil, nil
	}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(b.requests[0].ctx))
	b.wanted, b.cancel = len(b.requests), cancel
	return ctx, b
}
