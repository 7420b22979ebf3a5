package main

import (
	"context"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/rwlock"
)

// dwell is the longest that a mixed lock is usually held: enough for a line to form.
const dwell = 8 * time.Millisecond

// startMixedLocks runs a lock and a read-write lock whose nodes go in every way:
// by a release, a downgrade, a waiter that gives up, a plain delete and an operator.
func startMixedLocks(p *process) {
	w, rw := p.workload("mixed-lock", history.Busy), p.workload("mixed-rwlock", history.Busy)
	// These are no containers, so a contender's name never comes twice.
	w.ensure(p.working.life, w.path())
	rw.ensure(p.working.life, rw.path())

	mutex := lock.New(w.conn, w.path())
	w.mixedHolder("").contend(2, mutex)
	w.mixedHolder("-old-style").contendOldStyle("")
	w.operate(mutex.Contenders)

	both := rwlock.New(rw.conn, rw.path())
	reader := rw.mixedHolder("")
	reader.rules.Shared = true
	reader.contend(1, both.Reader())
	rw.mixedHolder("-writer").contend(1, both.Writer())
	rw.mixedHolder("-downgrade").contendAndDowngrade(both)
	rw.mixedHolder("-old-style").contendOldStyle("__WRIT__")
	rw.operate(both.Contenders)
}

func (w workload) mixedHolder(suffix string) holder {
	h := w.holder(w.path(), 1, false)
	h.name += suffix
	h.mixed = true
	return h
}

func (h holder) contendAndDowngrade(both *rwlock.RWLock) {
	h.repeat(1, func(ctx context.Context) {
		waiting, cancel := h.waiting(ctx)
		defer cancel()
		write, err := both.Writer().Acquire(waiting)
		if h.outcome(err) != history.OK {
			return
		}
		lastSeen := h.keep(write.Context(), write)

		switching, cancel := h.maybeCutShort(ctx)
		defer cancel()
		read, err := both.Downgrade(switching, write)
		if h.outcome(err, zkrecipes.ErrLost) != history.OK {
			h.outcome(write.Release(ctx))
			return
		}
		reader := h
		reader.rules.Shared = true
		reader.rules.Start = lastSeen // no writer may come in between
		reader.keepAndRelease(ctx, read)
	})
}

// operate now and then deletes the node of another session's contender, as a person might.
func (w workload) operate(contenders func(context.Context) ([]lock.Contender, error)) {
	dir := w.path()
	w.name += "-operator"
	w.optional, w.neverCutShort = true, true
	w.working.start(func(ctx context.Context) {
		for sleep(ctx, w.random.upTo(8*beat)) {
			if w.faultState.awaitsOthers(w.name) {
				continue // on a busy machine, no waiter would reach the front before its deletion
			}
			line, err := contenders(ctx)
			if w.outcome(err) != history.OK || len(line) == 0 {
				continue
			}
			place := w.random.below(len(line))
			if w.random.oneIn(3) {
				place = 0
			}
			w.deleteContender(ctx, dir, line[place], line[:place])
		}
	})
}

func (w workload) deleteContender(ctx context.Context, dir string, victim lock.Contender, ahead []lock.Contender) {
	session, err := w.conn.Session(ctx)
	if w.outcome(err) != history.OK || session.ID() == victim.Session {
		return
	}
	deletion := history.Event{Kind: history.Deletion, Key: dir, Node: dir + "/" + victim.Node}
	ops := []zkrecipes.Op{zkrecipes.DeleteOp(deletion.Node, zkrecipes.AnyVersion)}
	// A node of the victim's own session proves nothing: it may be released already, with its delete on the way.
	inTheWay := func(c lock.Contender) bool { return c.Session != victim.Session && (!c.Shared || !victim.Shared) }
	for _, other := range slices.Backward(ahead) {
		if inTheWay(other) {
			deletion.Value = history.Waiting
			ops = append(ops, zkrecipes.CheckOp(dir+"/"+other.Node, zkrecipes.AnyVersion))
			break
		}
	}
	w.call(ctx, deletion, func(ctx context.Context, _ *history.Event) error {
		_, err := w.conn.Transact(ctx, ops...)
		return err
	}, zkrecipes.ErrNoNode)
}
