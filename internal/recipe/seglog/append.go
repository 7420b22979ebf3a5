package seglog

import (
	"context"
	"errors"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cas"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// tail is what a producer knows of the last segment. Others may have added to it.
type tail struct {
	known    bool
	end      Position
	segments int
	identity []zkrecipes.Op // they fail unless the log and its root are those that were read
}

func (t *tail) full() bool { return t.end.index() >= SegmentSize }

// attempt returns cas.ErrOvertaken if it is to be repeated. While nothing
// changes under it and the length has no bound, it is one write and no read.
func (l *Log) attempt(ctx context.Context, a Addition) error {
	t := &l.tail
	maxLen := l.maxLen(a)
	l.writer.Rare = maxLen == 0
	var admission []zkrecipes.Op
	// A far producer's check fails whenever a segment is sealed, so that must wait for its turn.
	if !t.known || maxLen > 0 || t.segments >= MaxSegments || t.full() && l.writer.Contended() {
		root, err := l.locate(ctx, maxLen > 0)
		if err != nil {
			return err
		}
		if l.maxLen(a) != maxLen {
			return cas.ErrOvertaken
		}
		admission, err = l.admit(ctx, root, maxLen, a.count())
		if err != nil {
			return err
		}
	}
	charge, err := l.Account.charge(ctx, a)
	if err != nil {
		t.known = false // the limit may have been raised
		return err
	}
	// Another log of the account may have read a new bound meanwhile.
	if l.maxLen(a) != maxLen {
		return cas.ErrOvertaken
	}
	return l.write(ctx, a, charge, admission)
}

func (l *Log) maxLen(a Addition) int {
	if a.Exempt == FromAll {
		return 0
	}
	return l.Account.maxLen()
}

func (l *Log) write(ctx context.Context, a Addition, charge, admission []zkrecipes.Op) error {
	t := &l.tail
	segment, fence, err := l.fence(t, len(a.Entries))
	if err != nil {
		return err
	}
	ops := slices.Concat(charge, t.identity, fence, admission)
	conditions := len(ops)
	ops = append(append(slices.Grow(ops, len(a.With)+a.count()), a.With...), a.Aside...)
	create := zkrecipes.CreateOp(l.SegmentPath(segment)+"/", nil, zkrecipes.WithMode(zkrecipes.PersistentSequential))
	for _, create.Data = range a.Entries {
		ops = append(ops, create)
	}

	commit, err := l.writer.Swap(ctx, ops, conditions)
	if err != nil {
		t.known = false
		return reindexed(err, conditions, len(a.With))
	}
	if len(a.Entries) > 0 {
		if segment != t.end.Segment() {
			t.segments++
		}
		last, numbered := l.Parse(commit.Results[len(ops)-1].Path)
		t.end, t.known = last+1, numbered
	}
	l.Account.charged(ctx, a, commit.Results[:len(charge)])
	return nil
}

// reindexed makes an error count only the caller's operations.
func reindexed(err error, first, count int) error {
	failure, named := errors.AsType[*zkrecipes.Error](err)
	if !named || failure.Index < 0 {
		return err
	}
	renumbered := *failure
	renumbered.Index -= first
	if renumbered.Index < 0 || renumbered.Index >= count {
		renumbered.Index = -1
	}
	return &renumbered
}

// fence returns the segment to write to, and operations that fail unless it is the last.
func (l *Log) fence(t *tail, entries int) (int64, []zkrecipes.Op, error) {
	last := t.end.Segment()
	switch {
	case entries == 0:
		return last, nil, nil
	case !t.full():
		return last, []zkrecipes.Op{zkrecipes.CheckOp(l.SegmentPath(last), openVersion)}, nil
	case t.segments >= MaxSegments:
		return 0, nil, zkconn.Because(ErrFull, "it has %d segments", t.segments)
	}
	return last + 1, []zkrecipes.Op{
		zkrecipes.SetOp(l.SegmentPath(last), nil, openVersion),
		zkrecipes.CreateOp(l.SegmentPath(last+1), nil),
	}, nil
}

// admit makes bounded producers take turns: each moves the version of the root's
// directory, so one that counted before another's append must count again.
func (l *Log) admit(ctx context.Context, root View, maxLen, entries int) ([]zkrecipes.Op, error) {
	if maxLen == 0 {
		return nil, nil
	}
	held, err := l.Account.count(ctx, root)
	if err == nil && held+entries > maxLen {
		held, err = l.Account.Len(ctx) // the server may lag
	}
	if err != nil {
		return nil, err
	}
	if held+entries > maxLen {
		return nil, zkconn.Because(ErrFull, "it holds %d of at most %d, which leaves no room for %d", held, maxLen, entries)
	}
	return zkrecipes.SwapOps(root.Log.Dir, []byte(root.Log.Kind+" "+format), root.dir.Version), nil
}

// locate waits for the producer's turn, and reads the account and the last
// segment. It creates what is missing of them.
func (l *Log) locate(ctx context.Context, counting bool) (root View, err error) {
	l.tail.known = false
	logs := slices.Compact([]*Log{l.Account.Root, l})
	views, settings, err := look(ctx, l.writer.Read, logs, counting, l.Account.queries()...)
	if err != nil {
		return root, err
	}
	root, own := views[0], views[len(views)-1]
	switch {
	case root.ID == "" || len(root.Segments) == 0:
		return root, l.again(root.repair(ctx, len(root.Segments) == 0))
	case own.ID == "" || len(own.Segments) == 0:
		return root, l.again(own.repair(ctx, len(own.Segments) == 0, root.Check()))
	}
	if err := l.Account.observe(ctx, settings); err != nil {
		return root, l.again(err)
	}
	last, err := own.extentsOf(ctx, own.Segments[len(own.Segments)-1:])
	if err != nil {
		return root, err
	}
	if len(last) == 0 || last[0].sealed() {
		return root, l.again(l.reopen(ctx, own))
	}
	l.tail = tail{known: true, end: last[0].end(), segments: len(own.Segments), identity: []zkrecipes.Op{own.Check()}}
	if l.Signals {
		l.tail.identity = append(l.tail.identity, zkrecipes.SetOp(root.ID, nil, zkrecipes.AnyVersion))
	}
	return root, nil
}

// reopen is for a last segment that was found sealed. Mostly the log has moved
// on. If that segment is still the last, someone has deleted the one after it.
func (l *Log) reopen(ctx context.Context, before View) error {
	now, err := l.Look(ctx)
	if err != nil {
		return err
	}
	if now.ID != before.ID || len(now.Segments) == 0 || slices.Max(now.Segments) != slices.Max(before.Segments) {
		return errChanged
	}
	return now.repair(ctx, true)
}

// again has the attempt repeated after a preparation, also one that another made first.
func (l *Log) again(err error) error {
	switch {
	case err == nil:
		return cas.ErrOvertaken
	case retry.Is(err, retry.Conflict|retry.InDoubt):
		return l.writer.Overtaken()
	}
	return err
}
