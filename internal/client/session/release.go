package session

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Release ends the node's hold and deletes the node. If ctx ends first, the
// delete goes on until the node is gone or its session is.
func (c *Client) Release(ctx context.Context, handle *zkconn.OwnedNode) error {
	node, err := ephemeralOf(handle)
	if err != nil {
		return zkconn.Named("release", "", err)
	}
	s := node.session
	s.mu.Lock()
	s.enforceLease(time.Now())
	sibling := node.announcement()
	s.endHold(node, context.Canceled)
	s.remove(node, sibling)
	node.vacate(false)
	removal := node.removal
	s.mu.Unlock()
	if removal == nil {
		return nil
	}

	ctx, cancel := c.bound(ctx)
	defer cancel()
	select {
	case <-removal.done:
		err = removal.err
	case <-s.life.Done():
		<-node.gone
	case <-ctx.Done():
		err = s.interrupted(ctx)
	}
	if isClosed(node.gone) || s.life.Err() != nil {
		return nil
	}
	return zkconn.Named("release", handle.Path(), c.config.explain(err))
}

// discard sees to it that the node is deleted.
func (s *Session) discard(node *ephemeral) { s.remove(node, "") }

// remove is discard with a sibling that announces it, unless that is empty.
func (s *Session) remove(node *ephemeral, sibling string) {
	if !s.owns(node) || node.removal != nil {
		return
	}
	node.end(context.Canceled)
	var ops []wire.Op
	if path := zpath.Join(zpath.Parent(node.path), sibling); sibling != "" {
		ops = append(ops, wire.Op{Code: wire.OpCreate, Path: path, Data: []byte{}, ACL: s.config.ACL}, deleteOp(path))
	}
	removal := newWrite(append(ops, deleteOp(node.path)))
	removal.removes, node.removal = node, removal
	// A receipt tells our delete from an operator's, and stops a late one from
	// hitting a later node of the same name.
	removal.needsReceipt = node.onLoss == zkconn.KeepOnLoss || !node.hasUniqueName()
	if node.hasUniqueName() {
		s.queueRemoval(removal)
		return
	}
	// A delete names only a path, and this one may be another session's by now.
	s.workers.Go(func() {
		s.verify(s.life, node, nil)
		s.ifAlive(func() { s.queueRemoval(removal) })
	})
}

func deleteOp(path string) wire.Op {
	return wire.Op{Code: wire.OpDelete, Path: path, Version: wire.AnyVersion}
}

// dropAnnouncement leaves a failed removal its plain delete, and reports whether it had more.
func (w *write) dropAnnouncement() bool {
	if w.removes == nil || len(w.ops) == 1 {
		return false
	}
	w.setOps(w.ops[len(w.ops)-1:])
	return true
}

// removalFinished tries again later if the server refused: the node is in others' way.
func (s *Session) removalFinished(node *ephemeral, err error) {
	if err == nil || errors.Is(err, zkconn.ErrNoNode) {
		s.forget(node, nodeDeleted)
	} else if s.life.Err() == nil {
		s.log(zap.ErrorLevel, "cannot delete a released node", zap.String("path", node.handle.Path()), zap.Error(err))
		s.after(s.holds.lease.sixteenths(4), func() {
			node.removal = nil
			s.discard(node)
		})
	}
}

// confirmDeletes records that an applied write deleted the nodes that it was to give up.
func (w *write) confirmDeletes() {
	if w.removes != nil {
		w.removes.confirmDeleted()
	}
	for _, g := range w.guards {
		if w.deletesBehind(g) {
			g.node.confirmDeleted()
		}
	}
}

// deletesBehind reports whether the operation after the guard deletes its node.
func (w *write) deletesBehind(g guard) bool {
	next := g.index + 1
	return next < len(w.ops) && w.ops[next].Code == wire.OpDelete && w.ops[next].Path == g.node.path
}
