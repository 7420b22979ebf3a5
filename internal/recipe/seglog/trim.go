package seglog

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const deleteBatch = 250

// Trim removes entries, oldest first, until at most keep remain and none was
// made before the given time.
//
// An emptied segment stays until the next one has lost an entry too. So a reader
// that finds its segment gone has surely missed something.
func (l *Log) Trim(ctx context.Context, keep int, before time.Time) error {
	extents, err := l.survey(ctx)
	if err != nil {
		return err
	}
	var cut Position
	for _, e := range slices.Backward(extents) {
		if keep -= int(e.stat.NumChildren); keep <= 0 {
			cut = e.start() - Position(keep)
			break
		}
	}
	for i, e := range extents {
		start := e.start()
		if e.stat.NumChildren > 0 {
			if start, err = l.trimSegment(ctx, e, cut, before); err != nil {
				return err
			}
		}
		if i > 0 && start.index() > 0 {
			if err := l.Drop(ctx, extents[i-1].number); err != nil {
				return err
			}
		}
		if start < e.end() || !e.sealed() {
			break
		}
	}
	return nil
}

// trimSegment returns where the segment starts afterwards.
func (l *Log) trimSegment(ctx context.Context, e extent, cut Position, before time.Time) (Position, error) {
	cut, err := l.firstSince(ctx, min(max(cut, e.start()), e.end()), e.end(), before)
	if err != nil || cut == e.start() {
		return cut, err
	}
	return cut, retry.Do(ctx, retry.Conflict|retry.InDoubt, func() error {
		entries, err := l.Entries(ctx, e.number)
		if err != nil {
			return err
		}
		doomed, _ := slices.BinarySearch(entries, cut)
		err = l.remove(ctx, entries[:doomed])
		if errors.Is(err, zkrecipes.ErrNotEmpty) {
			return zkconn.Because(zkrecipes.ErrInvalidArgument, "%s", err.Error())
		}
		return err
	})
}

// firstSince bisects for the first entry that is not too old. It begins with
// the oldest, which mostly is the answer.
func (l *Log) firstSince(ctx context.Context, low, high Position, since time.Time) (Position, error) {
	for probe := low; low < high; probe = low + (high-low)/2 {
		entry, err := l.readLast(ctx, zkrecipes.StatQuery(l.Path(probe)))
		switch {
		case err != nil:
			return 0, err
		case entry.Err != nil || time.UnixMilli(entry.Stat.Ctime).Before(since):
			low = probe + 1
		default:
			high = probe
		}
	}
	return low, nil
}

func (l *Log) remove(ctx context.Context, entries []Position) error {
	for chunk := range slices.Chunk(entries, deleteBatch) {
		ops := make([]zkrecipes.Op, len(chunk))
		for i, p := range chunk {
			ops[i] = zkrecipes.DeleteOp(l.Path(p), zkrecipes.AnyVersion)
		}
		if _, err := l.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, Repeatable: true, AnySession: true}); err != nil {
			return err
		}
	}
	return nil
}
