package lock

import (
	"context"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cancelled"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Hold is one grant of a lock, of a side of a read-write lock, or of a permit. A nil
// Hold, as a failed Acquire returns, has ended and guards nothing.
type Hold struct{ grant Grant }

// Grant is what stands behind a [Hold]. A recipe of your own builds one from
// Conn.Hold, Conn.Release and its OwnedNode.
type Grant interface {
	// Context is [Hold.Context].
	Context() context.Context
	// Token is [Hold.Token].
	Token() int64
	// Guard is [Hold.Guard].
	Guard() zkrecipes.Op
	// Release is [Hold.Release].
	Release(ctx context.Context) error
}

// NewHold lets a recipe of your own, or a test, hand out a Hold.
func NewHold(grant Grant) *Hold { return &Hold{grant} }

var (
	_      Grant = (*waitline.Hold)(nil)
	holdOf       = waitline.Wrap(NewHold)
)

// Context ends on release, on loss with a cause that matches zkrecipes.ErrLost, or
// with cause [ErrRevoked] when the holder is asked to let go.
func (h *Hold) Context() context.Context { return h.granted().Context() }

// Token is a fencing token, greater than that of every earlier exclusive hold of the path.
func (h *Hold) Token() int64 { return h.granted().Token() }

// Guard returns an operation that fails its transaction with zkrecipes.ErrLost
// unless the hold stands.
func (h *Hold) Guard() zkrecipes.Op { return h.granted().Guard() }

// Release ends the hold and waits until its node is gone. If ctx ends first, the
// delete goes on in the background. Releasing again, or after a loss, is harmless.
func (h *Hold) Release(ctx context.Context) error { return h.granted().Release(ctx) }

func (h *Hold) granted() Grant {
	if h == nil || h.grant == nil {
		return noGrant{}
	}
	return h.grant
}

type noGrant struct{}

var errNilHold = zkconn.Because(zkrecipes.ErrInvalidArgument, "the hold is nil")

func (noGrant) Context() context.Context {
	return cancelled.Context(context.Background(), errNilHold)
}

func (noGrant) Token() int64 { return 0 }

// Guard names a node that no client created, which every client refuses.
func (noGrant) Guard() zkrecipes.Op {
	return zkconn.NewOwnedNode(nil, "/", 0, 0, nil).Guard()
}

func (noGrant) Release(context.Context) error { return errNilHold }

// Contender is a holder or a waiter, as the server showed it a moment ago.
type Contender struct {
	// Node is the name of its node.
	Node string
	// Data is what its owner wrote into the node.
	Data []byte
	// Session is the id of its owner.
	Session int64
	// Since is when it joined, by the server's clock.
	Since time.Time
	// Holds says that nothing stands in its way.
	Holds bool
	// Shared says that it is a reader.
	Shared bool
	// Permits is the limit of its semaphore, or 0.
	Permits int
	// Revoked says that it was asked to let go, which has replaced its data.
	Revoked bool
}
