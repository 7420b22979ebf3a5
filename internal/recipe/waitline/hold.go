package waitline

import (
	"context"
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Hold is one grant.
type Hold struct {
	line    *Line
	node    *zkrecipes.OwnedNode
	path    string          // as the line's connection names the node
	lasting context.Context // ends with the hold
	wanted  context.Context // also when the holder is asked to let go
	token   int64
	// silentUntil is when a release becomes worth its signal.
	silentUntil time.Time
}

// Context ends on release, on loss with cause zkrecipes.ErrLost, or with cause ErrRevoked.
func (h *Hold) Context() context.Context { return h.wanted }

// Lasting is like Context, but outlasts a revocation.
func (h *Hold) Lasting() context.Context { return h.lasting }

// Revoked reports whether the holder was asked to let go while the hold stood.
func (h *Hold) Revoked() bool { return errors.Is(context.Cause(h.wanted), ErrRevoked) }

// Token is greater than that of every earlier exclusive hold of the path.
func (h *Hold) Token() int64 { return h.token }

// Guard returns an operation that fails its transaction with zkrecipes.ErrLost
// unless the hold stands.
func (h *Hold) Guard() zkrecipes.Op { return guardOf(h.node, h.path) }

func guardOf(node *zkrecipes.OwnedNode, path string) zkrecipes.Op {
	guard := node.Guard()
	guard.Path = path
	return guard
}

// Release ends the hold and waits until its node is gone. If ctx ends first,
// the delete goes on in the background. Releasing again, or after a loss, is harmless.
func (h *Hold) Release(ctx context.Context) error {
	if time.Now().Before(h.silentUntil) {
		h.node.AnnounceRelease("")
	}
	return h.line.Conn.Release(ctx, h.node)
}

// Name returns the name of the hold's node.
func (h *Hold) Name() string { return zpath.Base(h.path) }

// Lost reports whether the hold ended by loss. After a release, that includes one that the holder never heard of.
func (h *Hold) Lost() bool {
	return errors.Is(context.Cause(h.lasting), zkrecipes.ErrLost) || h.node.Lost()
}

func (h *Hold) whyLost() error {
	if cause := context.Cause(h.lasting); errors.Is(cause, zkrecipes.ErrLost) {
		return cause
	}
	return zkrecipes.ErrLost
}

// Grant makes a hold of a node that was just seen with nothing in its way. After
// an error the caller releases the node.
func (l *Line) Grant(ctx context.Context, node *zkrecipes.OwnedNode, path string, onLoss zkrecipes.OnLoss) (*Hold, error) {
	seen := time.Now()
	held, err := l.Conn.Hold(ctx, node, onLoss)
	if err != nil {
		return nil, err
	}
	if time.Since(seen) >= zkconn.EvidenceLife {
		// While we waited for the lease, the node may have been deleted and the next one granted.
		if err := l.verify(ctx, node, path); err != nil {
			return nil, err
		}
		if held.Err() != nil {
			return nil, ErrPlaceLost
		}
	}
	h := &Hold{line: l, node: node, path: path, lasting: held, token: node.Token()}
	if l.maxHold > 0 {
		h.endAfter(l.maxHold)
	}
	wanted, revoke := context.WithCancelCause(h.lasting)
	h.wanted = wanted
	node.OnRevoke(func() { revoke(ErrRevoked) })
	return h, nil
}

func (l *Line) verify(ctx context.Context, node *zkrecipes.OwnedNode, path string) error {
	results, err := l.Conn.Read(ctx, zkrecipes.DataQuery(path))
	if err != nil {
		return err
	}
	return checkOwn(node, results[0])
}

// checkOwn returns nil if a read found this very node, and not a later one of its name.
func checkOwn(node *zkrecipes.OwnedNode, found zkrecipes.Result) error {
	if found.Err == nil && found.Stat.Czxid != node.Zxid() {
		return ErrPlaceLost
	}
	return placeLostIfMissing(found.Err)
}
