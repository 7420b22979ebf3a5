package session

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ownedNodes is every ephemeral node that the session created for its callers.
type ownedNodes struct {
	byPath    map[string]*ephemeral
	byDir     map[string]map[string]*zkconn.OwnedNode // by directory, then name
	pathBytes int
}

func (o *ownedNodes) add(node *ephemeral) {
	dir := zpath.Parent(node.path)
	if o.byDir[dir] == nil {
		o.byDir[dir] = map[string]*zkconn.OwnedNode{}
	}
	o.byDir[dir][zpath.Base(node.path)] = node.handle
	o.byPath[node.path] = node
	o.pathBytes += pathCost(node.path)
}

func (o *ownedNodes) remove(node *ephemeral) {
	dir := zpath.Parent(node.path)
	delete(o.byDir[dir], zpath.Base(node.path))
	if len(o.byDir[dir]) == 0 {
		delete(o.byDir, dir)
	}
	delete(o.byPath, node.path)
	o.pathBytes -= pathCost(node.path)
}

// pathCost is what a node adds to the log record that closes its session.
func pathCost(path string) int { return len(path) + 4 }

func (s *Session) adopt(path string, zxid int64, position int) *ephemeral {
	// The name was free, so whoever had it has lost it.
	s.forgetPath(path)
	node := &ephemeral{session: s, path: path, zxid: zxid, created: time.Now(), gone: make(chan struct{})}
	token := zxid<<8 + int64(min(position, maxMergedOps-1))
	node.handle = zkconn.NewOwnedNode(s.handle.Load(), s.config.relative(path), zxid, token, node)
	s.owned.add(node)
	return node
}

func (s *Session) owns(node *ephemeral) bool { return s.owned.byPath[node.path] == node }

func (s *Session) forgetPath(path string) {
	if node := s.owned.byPath[path]; node != nil {
		s.forget(node, nodeDeleted)
	}
}

// forget records that a node no longer exists.
func (s *Session) forget(node *ephemeral, reason lossReason) {
	if !s.owns(node) {
		return
	}
	s.owned.remove(node)
	if reason == nodeDeleted && node.leaving != nil && !node.leaving.finished {
		s.endHold(node, context.Canceled) // its holder gave it up, which is no loss
	}
	s.lose(node, reason)
	node.vacate(true)
	close(node.gone)
}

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
	s.endHold(node, context.Canceled)
	s.discard(node)
	node.vacate(false)
	removal := node.removal
	s.mu.Unlock()
	if removal == nil {
		return nil
	}

	ctx, cancel := c.bound(ctx)
	defer cancel()
	select {
	case <-node.gone:
	case <-removal.done:
		err = removal.err
	case <-ctx.Done():
		err = s.interrupted(ctx)
	}
	if isClosed(node.gone) || s.life.Err() != nil {
		return nil
	}
	return zkconn.Named("release", node.handle.Path(), c.config.explain(err))
}

// discard sees to it that the node is deleted.
func (s *Session) discard(node *ephemeral) {
	if !s.owns(node) || node.removal != nil {
		return
	}
	node.end(context.Canceled)
	removal := newWrite([]wire.Op{{Code: wire.OpDelete, Path: node.path, Version: wire.AnyVersion}})
	removal.removes, node.removal = node, removal
	if strings.Contains(zpath.Base(node.path), s.name()) {
		s.queueRemoval(removal)
		return
	}
	// A delete names only a path, and this one may be another session's by now.
	s.workers.Go(func() {
		s.verify(s.life, node, nil)
		s.ifAlive(func() { s.queueRemoval(removal) })
	})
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

// verify reads the node and reports whether it is still the one that we
// created. If we may not read it, a hold on it ends, since we could not tell
// when it goes. The mutex must not be held.
func (s *Session) verify(ctx context.Context, node *ephemeral, watcher *zkconn.Watcher) (stands bool) {
	call := newReadCall([]read{{code: wire.OpGetData, path: node.path, watcher: subscriber{watcher.Notifier(), node.path}}})
	if s.read(ctx, call) != nil {
		return false
	}
	found := call.results[0]
	s.ifAlive(func() {
		switch {
		case found.Err == nil && found.Stat.Czxid == node.zxid:
			stands = true
		case found.Err == nil || errors.Is(found.Err, zkconn.ErrNoNode):
			s.forget(node, nodeDeleted)
		default:
			if s.lose(node, nodeDeleted); node.onLoss == zkconn.RemoveOnLoss {
				s.discard(node)
			}
		}
	})
	return stands
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
