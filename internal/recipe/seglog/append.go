package seglog

import (
	"context"
	"errors"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// The limits of one append. The bytes leave room in a request for a recipe to
// move an entry elsewhere with a note.
const (
	MaxEntries = 1000
	MaxBytes   = 1_000_000
)

// Encode turns the values of one append into entries, within its limits.
func Encode[T any](c codec.Codec[T], values []T) ([][]byte, error) {
	if len(values) > MaxEntries {
		return nil, zkconn.Because(zkrecipes.ErrTooLarge, "one call takes %d values, not %d", MaxEntries, len(values))
	}
	entries, size := make([][]byte, len(values)), 0
	for i, value := range values {
		data, err := c.Encode(value)
		if err != nil {
			return nil, zkconn.Because(zkrecipes.ErrInvalidArgument, "cannot encode value %d: %w", i, err)
		}
		if size += len(data); size > MaxBytes {
			return nil, zkconn.Because(zkrecipes.ErrTooLarge, "one call takes %d bytes", MaxBytes)
		}
		// The append may outlive a caller whose context ends.
		entries[i] = slices.Clone(data)
	}
	return entries, nil
}

// tail is what a producer knows of the last segment. Others may have added to it.
type tail struct {
	known    bool
	end      Position
	segments int
}

// AppendWith adds one entry in a transaction with other operations.
func (l *Log) AppendWith(ctx context.Context, entry []byte, ops ...zkrecipes.Op) error {
	return l.write(ctx, &tail{}, [][]byte{entry}, ops)
}

func (l *Log) write(ctx context.Context, t *tail, entries [][]byte, with []zkrecipes.Op) error {
	var pacer retry.Pacer
	for {
		overtaken, err := l.tryWrite(ctx, t, entries, with)
		if !overtaken {
			return err
		}
		pacer.Record(err)
		if err := pacer.Wait(ctx); err != nil {
			return err
		}
	}
}

func (l *Log) tryWrite(ctx context.Context, t *tail, entries [][]byte, with []zkrecipes.Op) (overtaken bool, err error) {
	if !t.known || t.segments >= MaxSegments {
		if err := l.locate(ctx, t); err != nil {
			return false, err
		}
	}
	admission, err := l.admit(ctx, len(entries))
	if err != nil {
		return false, err
	}
	segment, fence, err := l.fence(t)
	if err != nil {
		return false, err
	}
	ops := slices.Concat(fence, admission)
	conditions := len(ops)
	ops = append(slices.Grow(ops, len(with)+len(entries)), with...)
	create := zkrecipes.CreateOp(l.segmentPath(segment)+"/", nil, zkrecipes.WithMode(zkrecipes.PersistentSequential))
	for _, create.Data = range entries {
		ops = append(ops, create)
	}

	commit, err := l.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true})
	if err != nil {
		t.known = false
		failure, named := errors.AsType[*zkrecipes.Error](err)
		return retry.Is(err, retry.Conflict) && named && failure.Index >= 0 && failure.Index < conditions, err
	}
	if segment != t.end.segment() {
		t.segments++
	}
	last, numbered := l.Parse(commit.Results[len(ops)-1].Path)
	t.end, t.known = last+1, numbered
	return false, nil
}

// fence returns the segment to write to, and operations that fail unless it is the last.
func (l *Log) fence(t *tail) (int64, []zkrecipes.Op, error) {
	last := t.end.segment()
	switch {
	case t.end.index() < SegmentSize:
		return last, []zkrecipes.Op{zkrecipes.CheckOp(l.segmentPath(last), openVersion)}, nil
	case t.segments >= MaxSegments:
		return 0, nil, zkconn.Because(ErrFull, "it has %d segments", t.segments)
	}
	return last + 1, []zkrecipes.Op{
		zkrecipes.SetOp(l.segmentPath(last), nil, openVersion),
		zkrecipes.CreateOp(l.segmentPath(last+1), nil),
	}, nil
}

// admit makes bounded producers take turns: each moves the directory's version,
// so one that counted before another's append must count again.
func (l *Log) admit(ctx context.Context, entries int) ([]zkrecipes.Op, error) {
	if l.MaxLen == 0 {
		return nil, nil
	}
	dir, err := l.readLast(ctx, zkrecipes.DataQuery(l.Dir))
	if err != nil {
		return nil, err
	}
	held, err := l.Len(ctx)
	if err != nil {
		return nil, err
	}
	if held+entries > l.MaxLen {
		return nil, zkconn.Because(ErrFull, "it holds %d of at most %d, which leaves no room for %d", held, l.MaxLen, entries)
	}
	return zkrecipes.SwapOps(l.Dir, dir.Data, dir.Stat.Version), nil
}

// locate finds the last segment, and starts the log if there is none.
func (l *Log) locate(ctx context.Context, t *tail) error {
	var pacer retry.Pacer
	for suspect := int64(-1); ; pacer.Record(zkrecipes.ErrNoNode) {
		if err := pacer.Wait(ctx); err != nil {
			return err
		}
		segments, err := l.Segments(ctx)
		if err != nil {
			return err
		}
		if len(segments) == 0 {
			if err := l.start(ctx); err != nil {
				return err
			}
			continue
		}
		last := extent{number: segments[len(segments)-1]}
		found, err := l.readLast(ctx, zkrecipes.DataQuery(l.segmentPath(last.number)))
		switch last.stat = found.Stat; {
		case err != nil:
			return err
		case found.Err == nil && !last.sealed():
			*t = tail{known: true, end: last.end(), segments: len(segments)}
			return nil
		case found.Err == nil && last.number == suspect:
			return zkconn.Because(zkrecipes.ErrInvalidArgument, "%s is sealed, and someone has deleted the segment after it", found.Path)
		case found.Err == nil:
			suspect = last.number
		}
	}
}

// start creates the directory together with the first segment, so that a slow
// starter fails instead of bringing back a segment that is used up.
func (l *Log) start(ctx context.Context) error {
	dir, err := l.readLast(ctx, zkrecipes.DataQuery(l.Dir))
	if err != nil {
		return err
	}
	ops := []zkrecipes.Op{
		zkrecipes.CreateOp(l.Dir, []byte(l.Kind), zkrecipes.WithParents()),
		zkrecipes.CreateOp(l.segmentPath(0), nil),
	}
	switch {
	case dir.Err != nil:
	case string(dir.Data) != l.Kind:
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "%s is in use for something else", l.Dir)
	case dir.Stat.NumChildren == 0:
		ops = slices.Insert(ops, 0, zkrecipes.DeleteOp(l.Dir, dir.Stat.Version))
	default:
		if segments, err := l.Segments(ctx); err != nil || len(segments) > 0 {
			return err
		}
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "%s has children but no segment", l.Dir)
	}
	_, err = l.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, Repeatable: true, AnySession: true})
	if retry.Is(err, retry.Conflict|retry.InDoubt) {
		return nil
	}
	return err
}
