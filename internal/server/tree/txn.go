package tree

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Change is something that watchers may be told.
type Change struct {
	Type zkconn.EventType
	Path string
	Zxid int64
	ACL  []zk.ACL // only those who may read the node are told
}

// txn is the transaction in progress. Operations change the tree at once, so
// that later ones see earlier ones, and leave steps by which to undo them.
type txn struct {
	now        int64
	steps      []step
	changes    []Change
	overflowed []*node // directories whose sequence passed its end
}

type step struct {
	action action
	node   *node
	before Node // of an edit
}

type action uint8

const (
	edited action = iota
	linked
	unlinked
)

// Write applies one write at the time now, in milliseconds. Even a write that
// fails uses up a zxid.
func (t *Tree) Write(who *Caller, op *wire.Op, now int64, result *wire.Result) ([]Change, wire.ErrCode) {
	t.begin(now)
	if err := t.apply(who, op, result); err != wire.OK {
		return nil, err
	}
	return t.commit(), wire.OK
}

// Multi applies all operations or none, and fills in one result for each.
func (t *Tree) Multi(who *Caller, ops []wire.Op, now int64, results []wire.Result) []Change {
	t.begin(now)
	for i := range ops {
		op := &ops[i]
		if op.Code.IsCreate() {
			op.Code = createCodeInMulti(op)
		}
		if err := t.apply(who, op, &results[i]); err != wire.OK {
			t.rollBack()
			reportFailure(results, i, err)
			return nil
		}
		if results[i].Code == wire.OpCreateContainer || results[i].Code == wire.OpCreateTTL {
			results[i].Code = wire.OpCreate2
		}
	}
	return t.commit()
}

// createCodeInMulti lets the mode decide, where outside a multi the opcode does.
func createCodeInMulti(op *wire.Op) wire.OpCode {
	switch {
	case op.Mode == zkconn.Container:
		return wire.OpCreateContainer
	case op.Mode.HasTTL() && op.Code == wire.OpCreateTTL:
		return wire.OpCreateTTL
	case op.Code == wire.OpCreate2:
		return wire.OpCreate2
	}
	return wire.OpCreate
}

func reportFailure(results []wire.Result, failed int, err wire.ErrCode) {
	for i := range results {
		results[i] = wire.Result{Code: wire.OpError}
		if i > failed {
			results[i].Err = wire.ErrRuntimeInconsistency
		}
	}
	results[failed].Err = err
}

// OpenSession uses up a zxid, as a new session does.
func (t *Tree) OpenSession() { t.zxid++ }

// EndSession deletes a session's ephemeral nodes in one transaction.
func (t *Tree) EndSession(session int64) []Change {
	t.begin(0)
	for _, n := range oldestFirst(t.ephemerals[session]) {
		t.remove(n)
	}
	delete(t.ephemerals, session)
	return t.commit()
}

// Sweep deletes the containers that have lost their last child, and childless
// nodes that have outlived their TTL. That may leave more for the next sweep.
func (t *Tree) Sweep(now int64) []Change {
	due := nodeSet{}
	for n := range t.sweepable {
		emptied := n.Container && n.Creations != 0
		outlived := n.TTLMillis > 0 && now-n.Mtime > n.TTLMillis
		if len(n.children) == 0 && (emptied || outlived) {
			due[n] = struct{}{}
		}
	}
	var changes []Change
	for _, n := range oldestFirst(due) {
		t.begin(now)
		t.remove(n)
		changes = append(changes, t.commit()...)
	}
	return changes
}

func oldestFirst(nodes nodeSet) []*node {
	return slices.SortedFunc(maps.Keys(nodes), func(a, b *node) int { return cmp.Compare(a.ID, b.ID) })
}

func (t *Tree) begin(now int64) {
	t.zxid++
	clear(t.txn.steps)
	clear(t.txn.changes)
	t.txn = txn{now: now, steps: t.txn.steps[:0], changes: t.txn.changes[:0]}
}

func (t *Tree) commit() []Change {
	for _, dir := range t.txn.overflowed {
		dir.Creations = math.MaxInt32
	}
	for i := range t.txn.steps {
		t.markUnsaved(t.txn.steps[i].node)
	}
	return t.txn.changes
}

func (t *Tree) rollBack() {
	for _, s := range slices.Backward(t.txn.steps) {
		switch s.action {
		case edited:
			t.dataSize += s.before.size() - s.node.size()
			s.node.Node = s.before
		case linked:
			t.unlink(s.node)
		case unlinked:
			t.link(s.node)
		}
	}
}

// willEdit must precede each change to a node's fields.
func (t *Tree) willEdit(n *node) {
	t.txn.steps = append(t.txn.steps, step{edited, n, n.Node})
}

func (t *Tree) announce(event zkconn.EventType, n *node) {
	t.txn.changes = append(t.txn.changes, Change{event, n.Path, t.zxid, n.ACL})
}

func (t *Tree) insert(n *node) {
	dir := n.parent
	t.willEdit(dir)
	// A stuck sequence still wraps within one transaction, and its directory's
	// pzxid no longer moves on a create.
	if dir.Creations == math.MaxInt32 && !t.WrapSequence {
		t.txn.overflowed = append(t.txn.overflowed, dir)
	}
	if !slices.Contains(t.txn.overflowed, dir) {
		dir.Pzxid = t.zxid
	}
	dir.Creations++

	t.link(n)
	t.txn.steps = append(t.txn.steps, step{action: linked, node: n})
	t.announce(zkconn.NodeCreated, n)
	t.announce(zkconn.NodeChildrenChanged, dir)
}

func (t *Tree) remove(n *node) {
	t.willEdit(n.parent)
	n.parent.Pzxid = t.zxid

	t.unlink(n)
	t.txn.steps = append(t.txn.steps, step{action: unlinked, node: n})
	t.announce(zkconn.NodeDeleted, n)
	t.announce(zkconn.NodeChildrenChanged, n.parent)
}
