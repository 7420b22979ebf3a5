package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/election"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/rwlock"
	"github.com/zkrecipes/zkrecipes/semaphore"
)

const (
	permits    = 2
	fencedNode = "/own/fenced"
)

// fence is a hold or a term.
type fence interface {
	Token() int64
	Guard() zkrecipes.Op
}

// locker is a lock, a side of a read-write lock or a semaphore.
type locker interface {
	Acquire(context.Context) (*lock.Hold, error)
	TryAcquire(context.Context) (*lock.Hold, error)
	Do(context.Context, func(context.Context, *lock.Hold) error) error
}

// holder contends for one path.
type holder struct {
	workload
	rules   history.Event // Key, Limit, Shared, and Start if the hold continues another
	long    bool          // it keeps a hold until the storm is over
	mixed   bool          // it often gives up waiting, and an operator deletes its nodes
	lasting bool          // it keeps a hold until its context ends
}

func (w workload) holder(path string, limit int, long bool) holder {
	return holder{workload: w, rules: history.Event{Kind: history.Hold, Key: path, Limit: limit}, long: long}
}

func startHolds(p *process) {
	p.workload("setup", history.Busy).ensure(p.working.life, fencedNode)
	w := p.workload("lock", history.Busy)
	w.holder(w.path(), 1, false).contend(3, lock.New(w.conn, w.path()))
	startSharedHolds(p.workload("rwlock", history.Busy), p.workload("semaphore", history.Busy), 2, false)
}

func startSharedHolds(rw, sem workload, workers int, long bool) {
	both := rwlock.New(rw.conn, rw.path())
	writer, reader := rw.holder(rw.path(), 1, long), rw.holder(rw.path(), 1, long)
	writer.name += "-writer"
	reader.rules.Shared = true
	writer.contend(1, both.Writer())
	reader.contend(workers, both.Reader())
	sem.holder(sem.path(), permits, long).contend(workers, semaphore.New(sem.conn, sem.path(), permits))
}

// startLongHolds tries the lease. These sessions keep reading, so a server that
// is cut off has something to answer.
func startLongHolds(p *process) {
	for i, session := range []int{history.Steady, history.OtherSteady} {
		w := p.workload(fmt.Sprint("long-lock-", (p.index+i)%history.Processes), session)
		w.holder(w.path(), 1, true).contend(1, lock.New(w.conn, w.path()))

		reader := p.workload(fmt.Sprint("read-", i), session)
		reader.repeat(1, func(ctx context.Context) {
			reader.try(ctx, func(ctx context.Context) error {
				_, _, err := reader.conn.Get(ctx, fencedNode)
				return err
			}, zkrecipes.ErrNoNode)
		})
	}
	startSharedHolds(p.workload("long-rwlock", history.Steady), p.workload("long-semaphore", history.Steady), 1, true)

	w := p.workload("election", history.OtherSteady)
	candidate, poll := w.holder(w.path(), 1, true), election.New(w.conn, w.path())
	w.repeat(1, func(ctx context.Context) {
		w.outcome(poll.Run(ctx, fmt.Sprint(p.index), func(ctx context.Context, term election.Term) error {
			candidate.keep(ctx, term)
			return nil
		}), zkrecipes.ErrLost)
	})
}

// startFirstLock tries the lease of a session that has sent nothing but pings.
func startFirstLock(p *process) {
	take := func(session int) <-chan struct{} {
		w := p.workload("first-lock", session)
		h, granted := w.holder(w.path(), 1, true), make(chan struct{})
		h.optional = true
		p.working.start(func(ctx context.Context) {
			var hold *lock.Hold
			if w.insist(ctx, func(ctx context.Context) (err error) {
				hold, err = lock.New(w.conn, w.path()).Acquire(ctx)
				return err
			}) {
				close(granted)
				h.keepAndRelease(ctx, hold)
			}
		})
		return granted
	}
	p.firstLock = func(ctx context.Context) error {
		select {
		case <-take(history.Idle):
			return nil
		case <-ctx.Done():
			return fmt.Errorf("the idle session got no lock in %v", healedTimeout)
		}
	}
	p.rivalLock = func() { take(history.OtherSteady) }
}

func (h holder) contend(workers int, l locker) {
	h.repeat(workers, func(ctx context.Context) {
		if h.random.oneIn(2) {
			h.outcome(l.Do(ctx, func(ctx context.Context, hold *lock.Hold) error {
				h.keep(ctx, hold)
				return nil
			}), zkrecipes.ErrLost)
			return
		}
		acquire := l.Acquire
		if h.random.oneIn(10) {
			acquire = l.TryAcquire
		}
		waiting, cancel := h.waiting(ctx)
		defer cancel()
		if hold, err := acquire(waiting); h.outcome(err, lock.ErrHeld) == history.OK {
			h.keepAndRelease(ctx, hold)
		}
	})
}

// waiting bounds a wait, so that some contenders leave from the middle of the line.
func (h holder) waiting(ctx context.Context) (context.Context, context.CancelFunc) {
	if h.mixed && h.random.oneIn(4) {
		return context.WithTimeout(ctx, h.random.upTo(beat))
	}
	return h.maybeCutShort(ctx)
}

func (h holder) keepAndRelease(ctx context.Context, hold *lock.Hold) {
	h.keep(hold.Context(), hold)
	h.outcome(hold.Release(ctx))
	if h.random.oneIn(10) {
		h.writeGuarded(history.Late, hold)
	}
}

// keep holds on for a while, and returns when the hold was last seen to stand.
func (h holder) keep(held context.Context, f fence) (lastSeen history.Time) {
	h.rules.Value, h.rules.Node = f.Token(), f.Guard().Path
	var linger time.Duration
	if h.mixed {
		linger, h.long = h.random.upTo(dwell), h.random.oneIn(50)
	}
	// A write that is not waited for may still be in flight at the release.
	if h.random.oneIn(4) {
		h.working.start(func(context.Context) { h.writeGuarded(history.Guarded, f) })
		linger = h.random.upTo(2 * time.Millisecond)
	}
	// After a pause it writes first, like a program that had just checked its context.
	// The first tries may fail with the session, which says nothing of the guard.
	writeOnWaking := func() {
		for h.writeGuarded(history.Woken, f) == history.Failed && sleep(h.working.life, heartbeat) {
		}
	}
	hold, stood := h.observe(held, linger, writeOnWaking)
	if stood {
		h.note(hold)
	}
	if lost(held) {
		h.writeGuarded(history.Late, f)
	}
	return hold.End
}

// observe returns from when to when the context was seen to stand. Each time is
// read before the look at the context, so a hold is never recorded longer than it was.
func (h holder) observe(held context.Context, linger time.Duration, afterPause func()) (hold history.Event, stood bool) {
	hold = h.rules
	now := history.Now()
	hold.Start = cmp.Or(hold.Start, now)
	for held.Err() == nil {
		hold.End = now
		if stood && !h.lasting && (!h.long || !h.faultState.isStormy()) {
			break
		}
		stood = true
		time.Sleep(linger)
		now, linger = history.Now(), heartbeat
		if now-hold.End > history.SessionTimeout/2 {
			afterPause()
		}
	}
	return hold, stood
}

func lost(held context.Context) bool { return errors.Is(context.Cause(held), zkrecipes.ErrLost) }

// writeGuarded sends some writes through another session, which the loss of the
// holder's own does not stop.
func (h holder) writeGuarded(kind history.Kind, f fence) history.Outcome {
	if h.rules.Shared || h.rules.Limit > 1 {
		return history.Refused
	}
	through := h.workload
	through.name, through.optional = "guarded-write", true
	if h.long && h.random.oneIn(2) {
		through.conn = h.sessions[history.Busy]
	}
	write := history.Event{Kind: kind, Key: h.rules.Key, Node: f.Guard().Path, Value: f.Token()}
	return through.call(h.working.life, write, func(ctx context.Context, e *history.Event) error {
		commit, err := through.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{f.Guard(), zkrecipes.SetOp(fencedNode, nil, zkrecipes.AnyVersion)}})
		e.Order = commit.Zxid
		return err
	}, zkrecipes.ErrLost).Outcome
}
