package lock

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cancelled"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Multi takes several locks as one. Every Multi takes its paths in sorted
// order, so no two can deadlock.
type Multi struct {
	paths []string
	locks []*Lock
}

// NewMulti returns the locks at the paths, in any order. Repeats count once.
func NewMulti(conn zkrecipes.Conn, paths []string, options ...Option) *Multi {
	m := &Multi{paths: slices.Compact(slices.Sorted(slices.Values(paths)))}
	for _, path := range m.paths {
		m.locks = append(m.locks, New(conn, path, options...))
	}
	return m
}

// Acquire waits for all the locks. After an error it holds none.
func (m *Multi) Acquire(ctx context.Context) (*MultiHold, error) {
	return m.take(ctx, true, zkrecipes.RemoveOnLoss)
}

// TryAcquire returns [ErrHeld] if any of the locks is taken.
func (m *Multi) TryAcquire(ctx context.Context) (*MultiHold, error) {
	return m.take(ctx, false, zkrecipes.RemoveOnLoss)
}

// Do is [Lock.Do] for all the locks.
func (m *Multi) Do(ctx context.Context, work func(ctx context.Context, hold *MultiHold) error) error {
	if work == nil {
		return zkconn.Named("acquire", strings.Join(m.paths, ", "), args.ErrNilFunction)
	}
	hold, err := m.take(ctx, true, zkrecipes.KeepOnLoss)
	if err != nil {
		return err
	}
	return waitline.During(ctx, hold, hold.holds, func(ctx context.Context) error { return work(ctx, hold) })
}

func (m *Multi) take(ctx context.Context, wait bool, onLoss zkrecipes.OnLoss) (*MultiHold, error) {
	if len(m.locks) == 0 {
		return nil, zkconn.Named("acquire", "", zkconn.Because(zkrecipes.ErrInvalidArgument, "no paths were given"))
	}
	return retry.Value(ctx, retry.Lost, func() (*MultiHold, error) {
		hold := &MultiHold{paths: m.paths}
		err := hold.takeAll(ctx, m.locks, wait, onLoss)
		if len(hold.holds) > 0 && hold.Context().Err() != nil {
			err = cmp.Or(ctx.Err(), waitline.ErrPlaceLost)
		}
		if err != nil {
			if len(hold.holds) > 0 {
				_ = hold.Release(ctx) // it goes on in the background if ctx ends
			}
			return nil, err
		}
		if onLoss == zkrecipes.RemoveOnLoss {
			hold.releaseOnLoss()
		}
		return hold, nil
	})
}

// MultiHold is a hold on several locks. Losing one loses all.
type MultiHold struct {
	paths []string
	holds []*waitline.Hold
	held  context.Context
	end   context.CancelCauseFunc
}

// takeAll stops waiting for a later lock when an earlier one is lost or revoked.
func (h *MultiHold) takeAll(ctx context.Context, locks []*Lock, wait bool, onLoss zkrecipes.OnLoss) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i, l := range locks {
		hold, err := l.line.Take(ctx, wait, onLoss)
		if err != nil {
			return err
		}
		h.holds = append(h.holds, hold)
		if i == 0 {
			// The holds share one lease, so this ends in the instant that it runs out.
			h.held, h.end = context.WithCancelCause(hold.Context())
			defer context.AfterFunc(h.held, cancel)()
		}
		context.AfterFunc(hold.Context(), func() {
			if hold.Lost() || hold.Revoked() {
				h.end(context.Cause(hold.Context()))
			}
		})
	}
	return nil
}

func (h *MultiHold) releaseOnLoss() {
	for _, hold := range h.holds {
		context.AfterFunc(hold.Lasting(), func() {
			if hold.Lost() {
				_ = h.Release(hold.Lasting()) // this only starts the deletes
			}
		})
	}
}

func (h *MultiHold) lost() bool { return slices.ContainsFunc(h.holds, (*waitline.Hold).Lost) }

// Context ends on release, or as that of a [Hold] when any lock is lost or revoked.
func (h *MultiHold) Context() context.Context {
	if h.lost() {
		h.end(zkrecipes.ErrLost)
	}
	return h.held
}

// Token returns the fencing token for one of the paths, and 0 for any other.
func (h *MultiHold) Token(path string) int64 {
	if i, found := slices.BinarySearch(h.paths, path); found {
		return h.holds[i].Token()
	}
	return 0
}

// Guards returns operations that fail their transaction unless all the locks are held.
func (h *MultiHold) Guards() []zkrecipes.Op {
	guards := make([]zkrecipes.Op, len(h.holds))
	for i, hold := range h.holds {
		guards[i] = hold.Guard()
	}
	return guards
}

// Release releases all the locks together.
func (h *MultiHold) Release(ctx context.Context) error {
	if h == nil {
		return errNilHold
	}
	// Releasing the first lock looks at the lease, and so ends the context with
	// the true cause even if a pause has delayed the timer. This does not wait.
	_ = h.holds[0].Release(cancelled.Context(h.Context(), nil))
	errs := make([]error, len(h.holds))
	var releases sync.WaitGroup
	for i, hold := range h.holds {
		releases.Go(func() { errs[i] = hold.Release(ctx) })
	}
	releases.Wait()
	return errors.Join(errs...)
}
