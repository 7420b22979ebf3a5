package subtree

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/znode"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// A smaller node fits any request that a server with default settings takes.
const surelyFits = 512 << 10

// restorer is one pass over an export. The pass that checks has no batch.
type restorer struct {
	*target
	options      ImportOptions
	batch        *batch
	open         []*openNode // the last node and its ancestors
	reset        int
	revisions    int // left out
	severalNodes bool
}

// openNode has been created, and may get more children.
type openNode struct {
	path      string
	kind      string          // from knownDir
	marked    bool            // it has the child IncompleteName
	creations uint32          // as exported
	created   uint32          // as it is here
	finalACL  []zkrecipes.ACL // set last, unless nil
}

func (r *restorer) restore(ctx context.Context, records Source) error {
	for record, err := range records {
		if err != nil {
			return err
		}
		record.Path = absolute(record.Path, r.root)
		if err := r.closeUpTo(ctx, record.Path); err != nil {
			return err
		}
		if len(r.open) > 0 {
			parent := r.open[len(r.open)-1]
			if isFutureRevision(parent, record.Path, r.zxid) {
				r.revisions++
				continue
			}
			if !versionMatters(parent, record.Path) {
				record.Version = 0
			}
		}
		if err := r.create(ctx, record); err != nil {
			return zkconn.Named("import", record.Path, err)
		}
		if r.batch == nil {
			tell(r.options.Checked, record.Path)
		} else {
			tell(r.options.Each, record.Path)
		}
	}
	if err := r.closeUpTo(ctx, ""); err != nil {
		return err
	}
	return r.batch.flush(ctx)
}

func (r *restorer) create(ctx context.Context, record Record) error {
	if r.options.NoACLs {
		record.ACL = nil
	}
	if err := r.checkNode(ctx, record); err != nil {
		return err
	}
	extra, err := r.workingEntries(ctx, record.ACL)
	if err != nil {
		return err
	}
	node := &openNode{path: record.Path, kind: knownDir(record.Data), creations: record.Creations}
	isRoot := len(r.open) == 0
	if !isRoot {
		r.open[len(r.open)-1].created++
	}
	r.open = append(r.open, node)
	if isRoot && r.existing != nil {
		return r.fillRoot(ctx, node, record)
	}

	sets, err := r.steps(node.path, "version", uint32(record.Version), 0)
	if err != nil {
		return err
	}
	create := zkrecipes.CreateOp(node.path, nil)
	create.ACL = record.ACL
	if sets == 0 {
		create.Data = record.Data
	}
	var marker []zkrecipes.Op
	if isRoot {
		marker = r.mark(node, sets)
	}
	if extra != nil && (sets > 0 || record.Creations > 0 || node.marked) {
		create.ACL, node.finalACL = slices.Concat(record.ACL, extra), record.ACL
	}
	var parents []zkrecipes.Op
	if isRoot && r.root != "/" {
		// WithParents on the root itself would give them the root's ACL.
		parents, err = createDir(ctx, r.conn, path.Dir(r.root))
		if err != nil {
			return err
		}
	}
	if err := r.batch.add(ctx, slices.Concat(parents, []zkrecipes.Op{create}, marker)...); err != nil {
		return err
	}
	return r.setData(ctx, record, sets)
}

// mark returns the operation that marks the root as incomplete, unless one write does the whole import.
func (r *restorer) mark(root *openNode, sets uint32) []zkrecipes.Op {
	if !r.severalNodes && sets == 0 && root.creations <= root.created {
		return nil
	}
	root.marked = true
	root.created++
	return []zkrecipes.Op{zkrecipes.CreateOp(zpath.Join(root.path, IncompleteName), nil)}
}

// checkNode finds in the first pass what would fail a write in the second.
func (r *restorer) checkNode(ctx context.Context, record Record) error {
	if r.batch != nil {
		return nil
	}
	if err := zpath.Validate(record.Path, false); err != nil {
		return zkconn.Because(zkrecipes.ErrInvalidPath, "%v", err)
	}
	if len(record.Data) > surelyFits {
		create := zkrecipes.CreateOp(zpath.Join(unusedChild("/"), "node"), record.Data)
		create.ACL = record.ACL
		if err := Rehearse(ctx, r.conn, create); zkrecipes.IsFatal(err) {
			return fmt.Errorf("%s has %d bytes: %w", record.Path, len(record.Data), err)
		}
	}
	return ctx.Err()
}

// fillRoot brings an empty node up to the export's root. Its counters never go down.
func (r *restorer) fillRoot(ctx context.Context, node *openNode, record Record) error {
	node.created = znode.Creations(r.existing.Stat)
	sets, err := r.steps(node.path, "version", uint32(record.Version), uint32(r.existing.Stat.Version))
	if err != nil {
		return err
	}
	if len(record.Data) > 0 {
		sets = max(sets, 1)
	}
	if record.ACL != nil && !sameACL(record.ACL, r.existing.ACL) {
		node.finalACL = record.ACL
		err = mayAdminister(ctx, r.conn, *r.existing, record.ACL)
	}
	if err == nil && sets > 0 {
		err = Rehearse(ctx, r.conn, zkrecipes.SetOp(node.path, nil, r.existing.Stat.Version))
	}
	if err == nil {
		err = r.batch.add(ctx, r.mark(node, sets)...)
	}
	if err != nil {
		return err
	}
	return r.setData(ctx, record, sets)
}

// steps returns how far a counter is to be raised.
func (r *restorer) steps(path, counter string, want, have uint32) (uint32, error) {
	switch {
	case want <= have:
		return 0, nil
	case want-have <= r.options.MaxReplay:
		return want - have, nil
	case r.options.ResetCounters:
		r.reset++
		return 0, nil
	}
	return 0, zkconn.Named("import", path, zkconn.Because(ErrCounter,
		"its %s needs %d steps and the limit is %d; ids or positions drawn from it would repeat", counter, want-have, r.options.MaxReplay))
}

// setData sends the data only with the last of the sets.
func (r *restorer) setData(ctx context.Context, record Record, sets uint32) error {
	if sets == 0 {
		return nil
	}
	if err := r.batch.repeat(ctx, sets-1, zkrecipes.SetOp(record.Path, nil, zkrecipes.AnyVersion)); err != nil {
		return err
	}
	return r.batch.add(ctx, zkrecipes.SetOp(record.Path, record.Data, zkrecipes.AnyVersion))
}

// closeUpTo finishes the open nodes that next does not lie below.
func (r *restorer) closeUpTo(ctx context.Context, next string) error {
	for len(r.open) > 0 && !Within(next, r.open[len(r.open)-1].path) {
		node := r.open[len(r.open)-1]
		r.open = r.open[:len(r.open)-1]
		if err := r.finish(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

// finish makes up for the children that were gone before the export, or left out of it.
func (r *restorer) finish(ctx context.Context, node *openNode) error {
	missing, err := r.steps(node.path, "count of children", node.creations, node.created)
	if err != nil || r.batch == nil {
		return err
	}
	if missing > 0 {
		filler := unusedChild(node.path)
		err = r.batch.repeat(ctx, missing, zkrecipes.CreateOp(filler, nil), zkrecipes.DeleteOp(filler, zkrecipes.AnyVersion))
	}
	if err == nil && node.marked {
		// Before the root's own ACL, which may not let us.
		err = r.batch.add(ctx, zkrecipes.DeleteOp(zpath.Join(node.path, IncompleteName), zkrecipes.AnyVersion))
	}
	if err != nil || node.finalACL == nil {
		return err
	}
	if err := r.batch.flush(ctx); err != nil {
		return err
	}
	return setACL(ctx, r.conn, node.path, node.finalACL, zkrecipes.AnyVersion)
}
