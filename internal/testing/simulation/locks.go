package simulation

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/election"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/rwlock"
	"github.com/zkrecipes/zkrecipes/semaphore"
	"github.com/zkrecipes/zkrecipes/slot"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// locker is a lock, a side of a read-write lock, a semaphore or a pool of slots.
type locker[H any] interface {
	Acquire(ctx context.Context) (H, error)
	TryAcquire(ctx context.Context) (H, error)
	Do(ctx context.Context, work func(context.Context, H) error) error
}

type releasable interface {
	fenced
	Context() context.Context
	Release(ctx context.Context) error
}

// contend takes and gives up a hold in one of the ways that there are.
func contend[H releasable](ctx context.Context, a *actor, l locker[H], use func(context.Context, H) *grant) {
	if a.oneIn(2) {
		var g *grant
		err := l.Do(ctx, func(ctx context.Context, hold H) error {
			g = use(ctx, hold)
			return nil
		})
		g.finish(err)
		return
	}
	hold, err := pick(a.random, l.Acquire, l.Acquire, l.Acquire, l.TryAcquire)(ctx)
	if err != nil {
		return
	}
	use(hold.Context(), hold)
	if a.oneIn(2) {
		// It leaves by a plain delete, as other libraries and older releases do.
		hold.Guard().Node.AnnounceRelease("")
	}
	_ = hold.Release(ctx) // which goes on in the background if it fails
}

func (h *holds) contend(ctx context.Context, a *actor, l locker[*lock.Hold], key string, shared bool) {
	contend(ctx, a, l, func(ctx context.Context, hold *lock.Hold) *grant {
		return h.use(ctx, a, hold, key, shared, a.upTo(dwellTime))
	})
}

// lineScript is the script of a recipe with a line of contenders, which each actor must get through in the calm.
func lineScript[H any](h *holds, open func(*actor) locker[H]) script {
	return script{
		edits: h.lineEdits(),
		settle: func(ctx context.Context) {
			for _, a := range h.actors {
				h.eventually(ctx, "acquire", func() error {
					return open(a).Do(ctx, func(context.Context, H) error { return nil })
				})
			}
		},
		check: h.check,
	}
}

func (s *fixture) lineEdits() []func() {
	return []func(){s.deleteEphemeral, s.deleteEphemeral, s.deleteEphemeral, s.deleteEphemeral, s.purge, s.leaveNote, s.restoreContender, s.editContender}
}

// editContender writes to a holder or a waiter, which must not pass for a release.
func (s *fixture) editContender() {
	if nodes := s.operator.ephemerals(s.path); len(nodes) > 0 {
		s.operator.put(pick(s.random, nodes...).path, pick(s.random, "typed by hand", zkconn.RevokeRequest))
	}
}

// restoreContender adds a persistent node with a contender's name for a while, as a restore from a backup does.
func (s *fixture) restoreContender() {
	if _, found := s.operator.get(s.path); !found {
		return
	}
	name, err := s.operator.conn.Create(s.path+"/lock-00000000000000000000000001-", nil, zk.FlagSequence, openACL)
	s.operator.must(err)
	s.trace("the operator restores %s", name)
	s.scheduler.after(s.random.upTo(dwellTime), func() { s.operator.remove(name) })
}

func lockWorkload(s *fixture) script {
	h := newHolds(s, 1, true)
	open := func(a *actor) locker[*lock.Hold] { return lock.New(a, s.path) }
	for _, a := range s.newActors(5) {
		s.loop(a, func(ctx context.Context) { h.contend(ctx, a, open(a), "", false) })
	}
	return lineScript(h, open)
}

func readWriteWorkload(s *fixture) script {
	h := newHolds(s, 1, true)
	for _, a := range s.newActors(5) {
		rw := rwlock.New(a, s.path)
		s.loop(a, func(ctx context.Context) {
			switch a.below(4) {
			case 0:
				h.contend(ctx, a, rw.Writer(), "", false)
			case 1:
				h.downgrade(ctx, a, rw)
			default:
				h.contend(ctx, a, rw.Reader(), "", true)
			}
		})
	}
	return lineScript(h, func(a *actor) locker[*lock.Hold] { return rwlock.New(a, s.path).Writer() })
}

func (h *holds) downgrade(ctx context.Context, a *actor, rw *rwlock.RWLock) {
	write, err := rw.Writer().Acquire(ctx)
	if err != nil {
		return
	}
	h.use(write.Context(), a, write, "", false, a.upTo(dwellTime/2))
	read, err := rw.Downgrade(ctx, write)
	if err != nil {
		_ = write.Release(ctx)
		return
	}
	h.did("downgrade")
	g := h.use(read.Context(), a, read, "", true, a.upTo(dwellTime))
	g.direct = false // Downgrade waits for the write hold's release after the grant
	_ = read.Release(ctx)
}

func semaphoreWorkload(s *fixture) script {
	const permits = 2
	h := newHolds(s, permits, true)
	open := func(a *actor) locker[*lock.Hold] { return semaphore.New(a, s.path, permits) }
	for _, a := range s.newActors(5) {
		s.loop(a, func(ctx context.Context) {
			contend(ctx, a, open(a), func(ctx context.Context, hold *lock.Hold) *grant {
				return h.use(ctx, a, hold, "", false, a.upTo(2*dwellTime))
			})
		})
	}
	return lineScript(h, open)
}

func slotWorkload(s *fixture) script {
	const size = 2
	h := newHolds(s, 1, false)
	open := func(a *actor) locker[*slot.Slot] { return slot.New(a, s.path, size) }
	for _, a := range s.newActors(4) {
		s.loop(a, func(ctx context.Context) {
			contend(ctx, a, open(a), func(ctx context.Context, held *slot.Slot) *grant {
				if held.Number() < 0 || held.Number() >= size {
					s.fail(Exclusion, "slot %d of %d", held.Number(), size)
				}
				return h.use(ctx, a, held, fmt.Sprint(held.Number()), false, a.upTo(2*dwellTime))
			})
		})
	}
	return lineScript(h, open)
}

// multiPart is one lock of a MultiHold.
type multiPart struct {
	token int64
	guard zkrecipes.Op
}

func (p multiPart) Token() int64        { return p.token }
func (p multiPart) Guard() zkrecipes.Op { return p.guard }

// multiWorkload takes two locks together, beside callers that take one of them.
func multiWorkload(s *fixture) script {
	h := newHolds(s, 1, false)
	paths := []string{s.path + "/a", s.path + "/b"}
	for _, a := range s.newActors(3) {
		s.loop(a, func(ctx context.Context) {
			i := a.below(len(paths))
			if a.oneIn(3) {
				h.contend(ctx, a, lock.New(a, paths[i]), paths[i], false)
				return
			}
			var g *grant
			err := lock.NewMulti(a, []string{paths[i], paths[1-i]}).Do(ctx, func(ctx context.Context, hold *lock.MultiHold) error {
				g = h.use(ctx, a, multiPart{hold.Token(paths[i]), hold.Guards()[i]}, paths[i], false, a.upTo(dwellTime))
				return nil
			})
			g.finish(err)
		})
	}
	return lineScript(h, func(a *actor) locker[*lock.MultiHold] { return lock.NewMulti(a, paths) })
}

func electionWorkload(s *fixture) script {
	h := newHolds(s, 1, true)
	actors := s.newActors(3)
	var seen atomic.Pointer[election.Leadership]
	seen.Store(&election.Leadership{Stale: true})
	s.observe(func(ctx context.Context) {
		for ctx.Err() == nil {
			for leadership := range election.New(actors[0], s.path).Watch(ctx) {
				seen.Store(&leadership)
			}
			seen.Store(&election.Leadership{Stale: true})
			sleep(ctx, thinkTime)
		}
	})
	s.scheduler.scatter(s.random, dwellTime, func() { s.checkStale(actors[0], seen.Load().Stale) })
	for _, a := range actors {
		s.loop(a, func(ctx context.Context) {
			var last *grant // Run reports the loss of an earlier term by calling again
			err := election.New(a, s.path).Run(ctx, a.name, func(ctx context.Context, term election.Term) error {
				last = h.use(term.Context(), a, term, "", false, a.upTo(2*dwellTime))
				return nil
			})
			if err == nil {
				last.finish(err)
			}
		})
	}
	return script{
		edits: s.lineEdits(),
		settle: func(ctx context.Context) {
			for _, a := range s.actors {
				s.eventually(ctx, "lead", func() error {
					return election.New(a, s.path).Run(ctx, a.name, func(context.Context, election.Term) error { return nil })
				})
			}
			s.eventually(ctx, "see no leader", func() error { return same(seen.Load().Elected || seen.Load().Stale, false) })
		},
		check: h.check,
	}
}

// sharePathWithLock puts a second recipe on the workload's path: a lock, whose directory is swept when it is empty.
func (s *fixture) sharePathWithLock(a *actor) {
	s.loop(a, func(ctx context.Context) {
		_ = lock.New(a, s.path).Do(ctx, func(ctx context.Context, _ *lock.Hold) error {
			sleep(ctx, a.upTo(100*time.Millisecond))
			return nil
		})
		sleep(s.storm, 2*thinkTime)
	})
}
