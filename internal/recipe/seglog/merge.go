package seglog

import (
	"context"
	"errors"
	"iter"

	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	maxMergedEntries = 250
	maxMergedBytes   = 64 << 10
)

type (
	appendRound = batch.Round[[][]byte, struct{}]
	appendCall  = batch.Call[[][]byte, struct{}]
)

// Append adds the entries once, next to each other, or none of them. Concurrent
// appends are merged, so that they share one check of the segment and cannot overfill it.
func (l *Log) Append(ctx context.Context, entries [][]byte) error {
	if len(entries) == 0 && ctx.Err() == nil {
		return nil
	}
	_, err := l.appends.Submit(ctx, entries, l.serve)
	return err
}

func (l *Log) serve(rounds iter.Seq[*appendRound]) {
	for round := range rounds {
		count, size := 0, 0
		calls := round.Take(func(entries [][]byte) bool {
			count += len(entries)
			for _, entry := range entries {
				size += len(entry)
			}
			return count <= maxMergedEntries && size <= maxMergedBytes
		})
		if len(calls) > 0 {
			l.writeMerged(round, calls)
		}
	}
}

// writeMerged splits calls that are too much together, so that each is refused only for itself.
func (l *Log) writeMerged(round *appendRound, calls []*appendCall) {
	var entries [][]byte
	for _, call := range calls {
		entries = append(entries, call.In...)
	}
	err := l.write(round.Context(), &l.tail, entries, nil)
	tooMuch := errors.Is(err, ErrFull) || errors.Is(err, zkconn.ErrTooLarge) || errors.Is(err, zkconn.ErrQuotaExceeded)
	// An ended context's cause can be any error.
	if half := len(calls) / 2; tooMuch && half > 0 && round.Context().Err() == nil {
		l.writeMerged(round, calls[:half])
		l.writeMerged(round, calls[half:])
		return
	}
	for _, call := range calls {
		round.Answer(call, struct{}{}, err)
	}
}
