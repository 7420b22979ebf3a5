package seglog

import (
	"context"
	"errors"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const deleteBatch = 250

// Trim removes the entries before cut from an identified log, and returns how
// many there were. It stops if the signal moves.
//
// An emptied segment stays until the next one has lost an entry too. So a reader
// that finds its segment gone has surely missed something.
func (s *Survey) Trim(ctx context.Context, cut Position) (removed int, err error) {
	for i, e := range s.extents {
		if min(cut, e.end()) <= at(e.number, 0) {
			break
		}
		n, err := s.trimSegment(ctx, e, cut)
		removed += n
		if err != nil {
			return removed, err
		}
		lostOne := n > 0 || int64(e.stat.NumChildren) < Creations(e.stat)
		if i > 0 && lostOne {
			if err := s.Drop(ctx, s.extents[i-1].number); err != nil {
				return removed, err
			}
		}
	}
	return removed, nil
}

func (s *Survey) trimSegment(ctx context.Context, e extent, cut Position) (int, error) {
	if e.stat.NumChildren == 0 {
		return 0, nil
	}
	return retry.Value(ctx, retry.Conflict|retry.InDoubt, func() (int, error) {
		entries, err := s.Log.Entries(ctx, e.number)
		if err != nil {
			return 0, err
		}
		old, _ := slices.BinarySearch(entries, cut)
		err = s.remove(ctx, entries[:old])
		failure, named := errors.AsType[*zkrecipes.Error](err)
		switch {
		case named && failure.Path == s.ID && retry.Is(err, retry.Conflict):
			return 0, nil // the cut was chosen for another log, or without a new reader
		case named && errors.Is(err, zkrecipes.ErrNotEmpty):
			return 0, zkconn.Because(ErrForeign, "%s has children", failure.Path)
		}
		return old, err
	})
}

func (s *Survey) remove(ctx context.Context, entries []Position) error {
	for chunk := range slices.Chunk(entries, deleteBatch) {
		ops := []zkrecipes.Op{s.CheckSignal()}
		for _, p := range chunk {
			ops = append(ops, zkrecipes.DeleteOp(s.Log.Path(p), zkrecipes.AnyVersion))
		}
		if err := s.Log.writeRepeatable(ctx, ops...); err != nil {
			return err
		}
	}
	return nil
}
