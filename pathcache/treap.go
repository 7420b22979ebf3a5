package pathcache

import (
	"bytes"
	"hash/maphash"
	"strings"
	"sync/atomic"
)

// branch is a persistent treap of nodes, ordered by name. Ranks are hashes of
// the names, so a set of names has only one shape. Two versions then share all
// but the paths to their differences, which makes them cheap to compare.
type branch struct {
	node        *Node
	left, right *branch
	rank        uint64
	draft       uint64 // the draft that made the branch, and alone may change it
}

var (
	rankSeed  = maphash.MakeSeed()
	lastDraft atomic.Uint64
)

func (b *branch) outranks(other *branch) bool {
	return b.rank > other.rank || b.rank == other.rank && b.node.Name < other.node.Name
}

func (b *branch) find(name string) *Node {
	for b != nil {
		switch {
		case name == b.node.Name:
			return b.node
		case name < b.node.Name:
			b = b.left
		default:
			b = b.right
		}
	}
	return nil
}

func (b *branch) each(yield func(*Node) bool) bool {
	return b == nil || b.left.each(yield) && yield(b.node) && b.right.each(yield)
}

// tree is an immutable set of nodes.
type tree struct {
	root     *branch
	size     int
	children int // how many of them are on the first level
}

// draft is the next version of a tree. It copies a shared branch once, and from
// then on changes the copy in place.
type draft struct {
	tree
	id uint64
}

func (t tree) edit() *draft { return &draft{tree: t, id: lastDraft.Add(1)} }

func (d *draft) put(node *Node) {
	old := d.root.find(node.Name)
	if old == nil {
		d.count(node.Name, 1)
	} else if same(old, node) {
		return
	}
	d.root = d.insert(d.root, &branch{node: node, rank: maphash.String(rankSeed, node.Name), draft: d.id})
}

func (d *draft) remove(name string) {
	if d.root.find(name) != nil {
		d.root = d.join(d.split(d.root, name))
		d.count(name, -1)
	}
}

func (d *draft) count(name string, change int) {
	d.size += change
	if levelOf(name) == 1 {
		d.children += change
	}
}

func levelOf(name string) int { return strings.Count(name, "/") + 1 }

func (d *draft) own(b *branch) *branch {
	if b.draft != d.id {
		b = new(*b)
		b.draft = d.id
	}
	return b
}

func (d *draft) insert(b, leaf *branch) *branch {
	if b == nil || !b.outranks(leaf) {
		leaf.left, leaf.right = d.split(b, leaf.node.Name)
		return leaf
	}
	b = d.own(b)
	if leaf.node.Name < b.node.Name {
		b.left = d.insert(b.left, leaf)
	} else {
		b.right = d.insert(b.right, leaf)
	}
	return b
}

// split returns what lies before the name and what lies after it.
func (d *draft) split(b *branch, name string) (before, after *branch) {
	switch {
	case b == nil:
		return nil, nil
	case name == b.node.Name:
		return b.left, b.right
	case name < b.node.Name:
		after = d.own(b)
		before, after.left = d.split(b.left, name)
	default:
		before = d.own(b)
		before.right, after = d.split(b.right, name)
	}
	return before, after
}

func (d *draft) join(before, after *branch) (top *branch) {
	switch {
	case before == nil:
		return after
	case after == nil:
		return before
	case before.outranks(after):
		top = d.own(before)
		top.right = d.join(top.right, after)
	default:
		top = d.own(after)
		top.left = d.join(before, top.left)
	}
	return top
}

// compare reports each name whose nodes differ, in order, with nil for a side
// that lacks it. The draft only owns the scraps that splitting leaves.
func (d *draft) compare(old, now *branch, report func(old, now *Node)) {
	var was, is *Node
	var oldLeft, oldRight, nowLeft, nowRight *branch
	switch {
	case old == now:
		return
	case now == nil || old != nil && old.outranks(now):
		// Had the other side this name, it would be on top there too.
		was, oldLeft, oldRight = old.node, old.left, old.right
		nowLeft, nowRight = d.split(now, was.Name)
	case old == nil || now.outranks(old):
		is, nowLeft, nowRight = now.node, now.left, now.right
		oldLeft, oldRight = d.split(old, is.Name)
	default:
		was, oldLeft, oldRight = old.node, old.left, old.right
		is, nowLeft, nowRight = now.node, now.left, now.right
	}
	d.compare(oldLeft, nowLeft, report)
	if was == nil || is == nil || !same(was, is) {
		report(was, is)
	}
	d.compare(oldRight, nowRight, report)
}

// same looks at the data too, because zxids start over on a server that lost its state.
func same(a, b *Node) bool { return a.Stat.Mzxid == b.Stat.Mzxid && bytes.Equal(a.Data, b.Data) }
