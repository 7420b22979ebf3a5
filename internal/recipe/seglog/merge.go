package seglog

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cas"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// The limits of one call. The bytes leave room in a request for a recipe to
// move an entry elsewhere with a note.
const (
	MaxEntries = 1000
	MaxBytes   = 1_000_000
)

const (
	maxMergedOps   = 240
	maxMergedBytes = 64 << 10
)

// Encode turns the values of one call into entries, within its limits.
func Encode[T any](c codec.Codec[T], values ...T) ([][]byte, error) {
	if len(values) > MaxEntries {
		return nil, zkconn.Because(zkrecipes.ErrTooLarge, "one call takes %d values, not %d", MaxEntries, len(values))
	}
	entries, size := make([][]byte, len(values)), 0
	for i, value := range values {
		data, err := codec.Encode(c, value)
		if err != nil {
			return nil, zkconn.Because(zkrecipes.ErrInvalidArgument, "cannot encode value %d: %w", i, err)
		}
		size += len(data)
		if size > MaxBytes {
			return nil, zkconn.Because(zkrecipes.ErrTooLarge, "one call takes %d bytes", MaxBytes)
		}
		// The append may outlive a caller whose context ends.
		entries[i] = slices.Clone(data)
	}
	return entries, nil
}

// Addition is what one append stores, all or nothing.
type Addition struct {
	Entries [][]byte
	// Aside creates entries that are kept outside the segments, and count like the others.
	Aside []zkrecipes.Op
	// With applies in the same transaction. An error's Index counts from its start.
	With []zkrecipes.Op
	// Exempt frees entries from limits that they have passed before.
	Exempt Exemption
}

// Exemption says which limits an addition may exceed.
type Exemption int

// The exemptions.
const (
	FromNone Exemption = iota
	FromBytes
	FromAll
)

func (a *Addition) count() int { return len(a.Entries) + len(a.Aside) }

func (a *Addition) bytes() (n int) {
	for _, entry := range a.Entries {
		n += len(entry)
	}
	return n + bytesOf(a.Aside)
}

func bytesOf(ops []zkrecipes.Op) (n int) {
	for _, op := range ops {
		n += len(op.Data)
	}
	return n
}

type (
	appendRound = batch.Round[Addition, struct{}]
	appendCall  = batch.Call[Addition, struct{}]
)

// Append adds the entries once, next to each other, or none of them. Concurrent
// appends are merged, so that they share one check of the segment and cannot overfill it.
func (l *Log) Append(ctx context.Context, a Addition) error {
	if a.count() == 0 && ctx.Err() == nil {
		return nil
	}
	a.With = slices.Clone(a.With)
	for i := range a.With {
		a.With[i].Data = slices.Clone(a.With[i].Data)
	}
	_, err := l.appends.Submit(ctx, a, func(rounds iter.Seq[*appendRound]) {
		l.writer.Conn, l.writer.Path = l.Conn, l.Account.Root.Dir
		defer l.writer.Leave(context.WithoutCancel(ctx))
		for round := range rounds {
			if calls := round.Take(mergeable()); len(calls) > 0 {
				l.writeMerged(round, calls)
			}
		}
	})
	return err
}

func mergeable() func(Addition) bool {
	ops, size, exempt := 0, 0, FromNone
	return func(a Addition) bool {
		if ops == 0 {
			exempt = a.Exempt
		}
		ops, size = ops+a.count()+len(a.With), size+a.bytes()+bytesOf(a.With)
		return ops <= maxMergedOps && size <= maxMergedBytes && a.Exempt == exempt
	}
}

// writeMerged splits calls that fail together, so that each is refused only for itself.
func (l *Log) writeMerged(round *appendRound, calls []*appendCall) {
	ctx, merged := round.Context(), Addition{Exempt: calls[0].In.Exempt}
	for _, call := range calls {
		merged.Entries = append(merged.Entries, call.In.Entries...)
		merged.Aside = append(merged.Aside, call.In.Aside...)
		merged.With = append(merged.With, call.In.With...)
	}
	err := cas.ErrOvertaken
	for errors.Is(err, cas.ErrOvertaken) {
		err = l.attempt(ctx, merged)
	}
	tooMuch := errors.Is(err, ErrFull) || errors.Is(err, zkconn.ErrTooLarge) || errors.Is(err, zkconn.ErrQuotaExceeded)
	onesOwn := err != nil && len(merged.With) > 0 && !retry.Is(err, retry.Interrupted|retry.Closed)
	// An ended context's cause can be any error.
	if half := len(calls) / 2; (tooMuch || onesOwn) && half > 0 && ctx.Err() == nil {
		l.writeMerged(round, calls[:half])
		l.writeMerged(round, calls[half:])
		return
	}
	for _, call := range calls {
		round.Answer(call, struct{}{}, err)
	}
	if err != nil {
		l.writer.Leave(ctx)
	}
}
