package partition

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/lock"
)

var errReturnedEarly = errors.New("the function returned before its context ended")

// workers runs one member's parts. Only the member's own goroutine starts and stops them.
type workers struct {
	set    *Set
	name   string
	work   func(context.Context, Part) error
	life   context.Context
	fail   context.CancelCauseFunc // ends the member
	byPart map[int]*worker
	all    sync.WaitGroup
}

// worker is the latest goroutine of one part.
type worker struct {
	stop context.CancelFunc // nil once called
	done chan struct{}
}

// keepOnly stops the parts that are not wanted, and returns the wanted ones that do not run.
func (w *workers) keepOnly(indexes []int) (missing []int) {
	wanted := make(map[int]bool, len(indexes))
	for _, index := range indexes {
		if last := w.byPart[index]; 0 <= index && index < w.set.parts && !wanted[index] && (last == nil || last.stop == nil) {
			missing = append(missing, index)
		}
		wanted[index] = true
	}
	for index, running := range w.byPart {
		if !wanted[index] && running.stop != nil {
			running.stop()
			running.stop = nil
		}
	}
	return missing
}

func (w *workers) start(index int) {
	last := w.byPart[index]
	ctx, stop := context.WithCancel(w.life)
	done := make(chan struct{})
	w.all.Go(func() {
		defer close(done)
		if last != nil {
			<-last.done // the lock alone would not wait for a call whose session has ended
		}
		if err := w.own(ctx, index); ctx.Err() == nil {
			w.fail(err)
		}
	})
	w.byPart[index] = &worker{stop: stop, done: done}
}

// own runs a part again and again, until ctx ends or its lock cannot be had.
func (w *workers) own(ctx context.Context, index int) error {
	conn, path := w.set.place.Conn, w.set.lockPath(index)
	part := lock.New(conn, path, lock.WithData([]byte(w.name)))
	var pacer retry.Pacer
	for ctx.Err() == nil {
		err := part.Do(ctx, func(held context.Context, hold *lock.Hold) error {
			if ctx.Err() != nil {
				return nil
			}
			err := w.work(held, Part{Index: index, hold: hold})
			if held.Err() == nil && ctx.Err() == nil {
				conn.Logger().Error("a part's function returned early, and will run again", zap.String("path", path), zap.Error(err))
			} else if err != nil && !errors.Is(err, held.Err()) && !errors.Is(err, context.Cause(held)) {
				conn.Logger().Warn("a part's function failed while it stopped", zap.String("path", path), zap.Error(err))
			}
			return nil
		})
		if err == nil {
			err = errReturnedEarly
		} else if !retry.Is(err, retry.Interrupted|retry.Lost|retry.Conflict) {
			return err
		}
		pacer.Record(err)
		if err := pacer.Wait(ctx); err != nil {
			return err
		}
	}
	return nil
}
