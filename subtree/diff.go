package subtree

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Difference is a node that only one side has, or whose data or ACL differ.
type Difference struct {
	// Path starts at the roots, which are "/".
	Path string
	// Old and New are the node on each side, or nil where it is missing.
	Old, New *Record
	// Data and ACL say what differs, if both sides have the node.
	Data, ACL bool
}

// Diff yields the differences in tree order. It compares ACLs where both sides
// have them, and never counters. An error is its last value.
func Diff(older, newer Source) iter.Seq2[Difference, error] {
	return func(yield func(Difference, error) bool) {
		if older == nil || newer == nil {
			yield(Difference{}, args.Invalid("a source is nil"))
			return
		}
		left, right := newCursor(older), newCursor(newer)
		defer left.stop()
		defer right.stop()
		for left.err == nil && right.err == nil && (left.head != nil || right.head != nil) {
			d := nextDifference(left, right)
			if (d.Old == nil || d.New == nil || d.Data || d.ACL) && !yield(d, nil) {
				return
			}
		}
		if err := errors.Join(left.err, right.err); err != nil {
			yield(Difference{}, err)
		}
	}
}

func nextDifference(left, right *cursor) Difference {
	switch {
	case right.head == nil || left.head != nil && Compare(left.head.Path, right.head.Path) < 0:
		old := left.take()
		return Difference{Path: old.Path, Old: old}
	case left.head == nil || left.head.Path != right.head.Path:
		added := right.take()
		return Difference{Path: added.Path, New: added}
	}
	a, b := left.take(), right.take()
	return Difference{
		Path: a.Path, Old: a, New: b,
		Data: !a.Directory && !b.Directory && !bytes.Equal(a.Data, b.Data),
		ACL:  a.ACL != nil && b.ACL != nil && !sameACL(a.ACL, b.ACL),
	}
}

type cursor struct {
	head *Record // nil at the end
	err  error
	next func() (Record, error, bool)
	stop func()
}

func newCursor(source Source) *cursor {
	c := new(cursor)
	c.next, c.stop = iter.Pull2(source)
	c.take()
	return c
}

func (c *cursor) take() *Record {
	taken := c.head
	record, err, more := c.next()
	c.head, c.err = nil, err
	if more {
		c.head = &record
	}
	return taken
}

// Plan returns the operations that make the nodes at and below root match a
// source, to be sent as one transaction. That fails if a node which it sets or
// deletes has changed since. New nodes get the source's ACL or the client's default.
//
// Existing ACLs and ephemeral nodes are left alone. So are nodes that the source
// lacks and whose name starts with a dot, as a directory of files has none of those,
// and the history of a config that stays.
func Plan(ctx context.Context, conn zkrecipes.Conn, root string, want Source) ([]zkrecipes.Op, error) {
	have := func(yield func(Record, error) bool) {
		for record, err := range FromNodes(ctx, conn, root, false) {
			if errors.Is(err, zkrecipes.ErrNoNode) || !yield(record, err) {
				return
			}
		}
	}
	var writes, deletes []zkrecipes.Op
	deleted := map[string]bool{}
	size := 0
	for d, err := range Diff(have, want) {
		if err != nil {
			return nil, err
		}
		node := absolute(d.Path, root)
		config, _, inHistory := strings.Cut(d.Path, "/"+zpath.HistoryName)
		switch {
		case d.New == nil && strings.Contains(d.Path, "/."):
		case d.New == nil && inHistory && !deleted[config]:
		case d.New == nil:
			deleted[d.Path] = true
			deletes = append(deletes, zkrecipes.DeleteOp(node, d.Old.Version))
			size += len(node)
		case d.Old == nil:
			if d.Path == "/" && root != "/" {
				writes, err = createDir(ctx, conn, path.Dir(root))
			}
			create := zkrecipes.CreateOp(node, d.New.Data)
			create.ACL = d.New.ACL
			writes = append(writes, create)
			size += len(node) + len(d.New.Data)
		case d.Data:
			writes = append(writes, zkrecipes.SwapOps(node, d.New.Data, d.Old.Version)...)
			size += len(node) + len(d.New.Data)
		}
		if err != nil {
			return nil, err
		}
		if size > maxBytes {
			return nil, zkconn.Because(zkrecipes.ErrTooLarge, "the changes do not fit in one transaction")
		}
	}
	slices.Reverse(deletes) // children first
	return append(deletes, writes...), nil
}
