package cas

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// waitForPredecessor returns when it is worth looking at the line again.
func (w *Writer) waitForPredecessor(ctx context.Context) error {
	p := w.place
	if p == nil || p.predecessor == nobody {
		return nil
	}
	watcher := zkconn.NewWatcher()
	defer watcher.Close()
	found, err := w.readOne(ctx, zkconn.Query{Kind: zkconn.QueryData, Path: w.ticketPath(p.predecessor)}.Watched(watcher))
	if err != nil {
		return err
	}
	front := front{number: nobody, pause: firstInspection}
	for waiting := !errors.Is(found.Err, zkconn.ErrNoNode); waiting; {
		select {
		case <-watcher.Ready():
			waiting = false
		case <-ctx.Done():
			return zkconn.Ended(ctx)
		case <-time.After(front.pause):
			waiting, err = w.inspect(ctx, &front)
			if err != nil {
				return err
			}
		}
	}
	p.predecessor = nobody
	return nil
}

// front is what a waiter knows of the first ticket.
type front struct {
	number int64
	since  time.Time
	pause  time.Duration // until the next inspection
}

// inspect removes a first ticket that has overstayed, as one does whose owner has
// crashed or is cut off, and reports whether there is still reason to wait. While
// the line moves the pauses double, so a long line is seldom listed.
func (w *Writer) inspect(ctx context.Context, f *front) (waiting bool, err error) {
	ahead, err := w.listAhead(ctx)
	if len(ahead) == 0 {
		return false, err
	}
	if first := slices.Min(ahead); first != f.number {
		*f = front{number: first, since: time.Now(), pause: max(2*f.pause, shortestTimeLimit)}
		return true, nil
	}
	ticket, err := w.readOne(ctx, zkconn.Query{Kind: zkconn.QueryData, Path: w.ticketPath(f.number)})
	if err != nil {
		return false, err
	}
	limit, _ := time.ParseDuration(string(ticket.Data)) // one that cannot be read has had its second
	f.pause = min(limit, longestTimeLimit) - time.Since(f.since)
	if f.pause > 0 {
		return true, nil
	}
	err = w.remove(ctx, w.ticketPath(f.number))
	if err != nil && !retry.Is(err, retry.Conflict|retry.Interrupted) {
		w.place.number = 0 // it may not remove the ticket, and so goes past
		return false, nil
	}
	f.pause = 0
	return true, nil
}
