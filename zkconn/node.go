package zkconn

// OwnedNode is one ephemeral node that this client created. A later node with
// the same path is another OwnedNode.
type OwnedNode struct {
	// Ownership tells what has become of the node.
	Ownership
	session     *Session
	path        string
	zxid, token int64
}

// Ownership is what a [Conn] knows of an [OwnedNode] as time passes. With Held,
// Vacated and Notify, contenders of one session wait for each other without a server.
type Ownership interface {
	// Gone is closed once the node is known to be deleted, or its session has ended.
	Gone() <-chan struct{}
	// Held reports whether the node has been granted a hold, which may have ended.
	Held() bool
	// Vacated reports whether the node no longer stands in anyone's way: it is
	// gone, or released with nothing left that could act in its name.
	Vacated() bool
	// Notify makes w ready when the node is next granted or vacated, and at once
	// if it is vacated already.
	Notify(w *Watcher)
	// Lost reports whether the hold ended by loss, or the node went without our
	// own delete being confirmed. So after Release it also tells of a loss that the
	// holder never heard of. If the reply to the delete is lost, that is exact for
	// a hold with [KeepOnLoss]; for others the delete gets the benefit of the doubt.
	Lost() bool
	// AnnounceRelease makes the release of a hold that still stands create and
	// delete a sibling of this name, in one transaction with its delete. Who watches
	// for that name learns that the holder has left. If the sibling is refused, the
	// node is deleted without it. An empty name takes the announcement back.
	AnnounceRelease(sibling string)
	// OnRevoke has f called once, on a goroutine of its own, if the data of the
	// held node becomes [RevokeRequest]. The hold itself goes on.
	OnRevoke(f func())
}

// RevokeRequest is the data that asks a node's holder to let go, as Curator's Revoker writes it.
const RevokeRequest = "__REVOKE__"

// NewOwnedNode is for a [Conn] to describe a node that it created.
func NewOwnedNode(session *Session, path string, zxid, token int64, ownership Ownership) *OwnedNode {
	return &OwnedNode{Ownership: ownership, session: session, path: path, zxid: zxid, token: token}
}

// Path returns the node's path as the client knows it. Behind a wrapper that
// changes paths, name the node by the Path of the [Result] that it came with.
func (n *OwnedNode) Path() string { return n.path }

// Session returns the session that owns the node.
func (n *OwnedNode) Session() *Session { return n.session }

// Zxid returns the id of the transaction that created the node.
func (n *OwnedNode) Zxid() int64 { return n.zxid }

// Token grows with the order in which nodes were created, anywhere in the
// ensemble. Nodes past the 256th operation of a transaction share one.
func (n *OwnedNode) Token() int64 { return n.token }

// Guard returns an operation that fails its transaction with [ErrLost] unless the
// node stands and is neither released nor lost.
func (n *OwnedNode) Guard() Op { return Op{Kind: OpCheck, Path: n.path, Version: AnyVersion, Node: n} }
