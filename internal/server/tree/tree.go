// Package tree is the znode state machine of the embedded server. It behaves as
// ZooKeeper 3.9 does, down to the order in which a request's faults are found.
// It has no I/O, clock or goroutines, and its caller does the locking.
package tree

import (
	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

const (
	systemPath = "/zookeeper"
	quotaPath  = "/zookeeper/quota"
	configPath = "/zookeeper/config"
)

// Node is all that must be kept of a znode. Data and ACL are replaced, never
// changed in place, so a copy of a Node stays valid.
type Node struct {
	ID                  int64 // greater than the parent's
	Path                string
	Data                []byte
	ACL                 []zk.ACL
	Czxid, Mzxid, Pzxid int64
	Ctime, Mtime        int64
	Owner               int64 // the session of an ephemeral node
	TTLMillis           int64
	Version, Aversion   int32
	Creations           int32 // of children; the next sequence number
	Container           bool
}

type node struct {
	Node
	parent   *node
	children []*node
	slot     int // index in parent.children
}

func (n *node) stat() zk.Stat {
	children := int32(len(n.children))
	return zk.Stat{
		Czxid: n.Czxid, Mzxid: n.Mzxid, Pzxid: n.Pzxid, Ctime: n.Ctime, Mtime: n.Mtime,
		Version: n.Version, Cversion: 2*n.Creations - children, Aversion: n.Aversion,
		EphemeralOwner: n.Owner, DataLength: int32(len(n.Data)), NumChildren: children,
	}
}

func (n *Node) size() int64 { return int64(len(n.Path) + len(n.Data)) }

type nodeSet map[*node]struct{}

// Tree is a hierarchy of znodes. Slices that its methods return or put in a
// result are valid until the next call.
type Tree struct {
	// WrapSequence makes a sequence go negative after 2147483647, as on old
	// servers, where it would otherwise stick.
	WrapSequence bool

	nodes      map[string]*node
	ephemerals map[int64]nodeSet
	sweepable  nodeSet // containers and nodes with a TTL
	unsaved    nodeSet // nil unless the tree is being saved
	zxid       int64
	lastID     int64
	dataSize   int64
	lastACL    []zk.ACL // shared by the nodes that repeat it
	names      []string
	txn        txn
}

// New returns the tree of a fresh server.
func New() *Tree {
	t := empty()
	for _, path := range []string{"/", systemPath, quotaPath, configPath} {
		t.lastID++
		n := Node{ID: t.lastID, Path: path, Data: []byte{}, ACL: zk.WorldACL(zk.PermAll)}
		if path == configPath {
			n.ACL, n.Aversion = zk.WorldACL(zk.PermRead), -1
		}
		t.link(&node{Node: n, parent: t.nodes[zpath.Parent(path)]})
	}
	return t
}

func empty() *Tree {
	return &Tree{nodes: map[string]*node{}, ephemerals: map[int64]nodeSet{}, sweepable: nodeSet{}}
}

// Zxid returns the id of the last transaction.
func (t *Tree) Zxid() int64 { return t.zxid }

// SkipTo makes later transactions count on from zxid, if that is ahead.
func (t *Tree) SkipTo(zxid int64) { t.zxid = max(t.zxid, zxid) }

// DataSize sums the bytes of all paths and data.
func (t *Tree) DataSize() int64 { return t.dataSize }

// Len counts the nodes, the root included.
func (t *Tree) Len() int { return len(t.nodes) }

// Ephemerals counts the ephemeral nodes.
func (t *Tree) Ephemerals() int {
	count := 0
	for _, owned := range t.ephemerals {
		count += len(owned)
	}
	return count
}

// SetSequence presets the number of a directory's next sequential child.
func (t *Tree) SetSequence(path string, next int32) (found bool) {
	return t.preset(path, func(n *node) { n.Creations = next })
}

// SetVersion presets the version of a node's data.
func (t *Tree) SetVersion(path string, version int32) (found bool) {
	return t.preset(path, func(n *node) { n.Version = version })
}

func (t *Tree) preset(path string, set func(*node)) bool {
	n := t.nodes[path]
	if n != nil {
		set(n)
		t.markUnsaved(n)
	}
	return n != nil
}

// find takes the empty path for the root, as ZooKeeper does.
func (t *Tree) find(path string) *node {
	if path == "" {
		path = "/"
	}
	return t.nodes[path]
}

// access finds a node on which the caller has one of the permissions.
func (t *Tree) access(who *Caller, path string, perms int32) (*node, wire.ErrCode) {
	n := t.find(path)
	switch {
	case n == nil:
		return nil, wire.ErrNoNode
	case !who.May(perms, n.ACL):
		return nil, wire.ErrNoAuth
	}
	return n, wire.OK
}

func (t *Tree) link(n *node) {
	t.nodes[n.Path] = n
	t.dataSize += n.size()
	if n.parent != nil {
		n.slot = len(n.parent.children)
		n.parent.children = append(n.parent.children, n)
	}
	if n.Container || n.TTLMillis > 0 {
		t.sweepable[n] = struct{}{}
	}
	if n.Owner != 0 {
		if t.ephemerals[n.Owner] == nil {
			t.ephemerals[n.Owner] = nodeSet{}
		}
		t.ephemerals[n.Owner][n] = struct{}{}
	}
}

func (t *Tree) unlink(n *node) {
	delete(t.nodes, n.Path)
	t.dataSize -= n.size()
	delete(t.sweepable, n)
	delete(t.ephemerals[n.Owner], n)

	siblings := n.parent.children
	last := len(siblings) - 1
	siblings[n.slot] = siblings[last]
	siblings[n.slot].slot = n.slot
	siblings[last] = nil
	n.parent.children = siblings[:last]
}
