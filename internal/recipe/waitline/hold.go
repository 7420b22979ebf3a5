package waitline

import (
	"context"
	"errors"
	"fmt"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Hold is one grant.
type Hold struct {
	line  *Line
	node  *zkrecipes.OwnedNode
	held  context.Context
	token int64
}

// Context ends on release, or on loss with cause zkrecipes.ErrLost.
func (h *Hold) Context() context.Context { return h.held }

// Token is greater than that of every earlier exclusive hold of the path.
func (h *Hold) Token() int64 { return h.token }

// Guard returns an operation that fails its transaction with zkrecipes.ErrLost
// unless the hold stands.
func (h *Hold) Guard() zkrecipes.Op {
	guard := h.node.Guard()
	guard.Path = h.line.pathOf(h.node)
	return guard
}

// Release ends the hold and waits until its node is gone. If ctx ends first,
// the delete goes on in the background. Releasing again, or after a loss, is harmless.
func (h *Hold) Release(ctx context.Context) error { return h.line.Conn.Release(ctx, h.node) }

// Grant is a hold of any kind.
type Grant interface {
	Context() context.Context
	Release(ctx context.Context) error
}

// Lost reports whether a grant ended by loss.
func Lost(grant Grant) bool { return errors.Is(context.Cause(grant.Context()), zkrecipes.ErrLost) }

// During runs work with a context that ends with ctx or the grant, and then
// releases the grant, also after a panic. If it was lost meanwhile, the error says so.
func During[G Grant](ctx context.Context, grant G, path string, work func(context.Context, G) error) (err error) {
	defer func() {
		// An outage cannot undo the work, and the node goes in any case.
		if releaseErr := grant.Release(ctx); err == nil && zkrecipes.IsFatal(releaseErr) {
			err = releaseErr
		}
		if Lost(grant) && !errors.Is(err, zkrecipes.ErrLost) {
			err = errors.Join(zkconn.Named("hold", path, zkrecipes.ErrLost), err)
		}
	}()
	// As a child of the grant's context, it ends in the same instant.
	working, cancel := context.WithCancelCause(grant.Context())
	defer cancel(nil)
	if deadline, ok := ctx.Deadline(); ok {
		var stop context.CancelFunc
		working, stop = context.WithDeadline(working, deadline)
		defer stop()
	}
	defer context.AfterFunc(ctx, func() {
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cancel(context.Cause(ctx))
		}
	})()
	return work(working, grant)
}

// Succeed turns old, an exclusive hold in the same directory, into a hold of
// this line without letting anyone in between: the new node takes the old one's
// number, and exists before the old one goes. On an error, old stands as it was.
func (l *Line) Succeed(ctx context.Context, old *Hold) (*Hold, error) {
	if old.line.Dir != l.Dir || old.line.Marker != Writer {
		return nil, zkconn.Named("downgrade", l.Dir, zkconn.Because(zkrecipes.ErrInvalidArgument, "that is not a write hold of this lock"))
	}
	session := old.node.Session()
	room, leave := enterRoom(old.node)
	defer leave()
	_, sequence, _ := parseName(zpath.Base(old.node.Path()))
	name := fmt.Sprintf("%s%0*d", contenderName(session, l.Marker), sequenceDigits, sequence)
	node, listing, err := l.join(ctx, session, old.Guard(),
		zkrecipes.CreateOp(zpath.Join(l.Dir, name), l.Data, zkrecipes.WithMode(zkrecipes.Ephemeral)))
	if err != nil {
		return nil, err
	}
	var held context.Context
	if err = listing.Err; err == nil {
		// Waiters of this session must see the new node before the old one is vacated.
		if room.observe(session, listing); old.node.Vacated() {
			err = zkconn.Named("downgrade", l.Dir, zkrecipes.ErrLost)
		} else {
			held, err = l.Conn.Hold(ctx, node, zkrecipes.RemoveOnLoss)
		}
	}
	if err != nil {
		_ = l.Conn.Release(ctx, node)
		return nil, err
	}
	_ = old.Release(ctx) // it goes on in the background if ctx ends
	return &Hold{line: l, node: node, held: held, token: old.token}, nil
}
