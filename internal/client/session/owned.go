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
	byPath    map[string]*Ephemeral
	pathBytes int
}

// pathCost is what a node adds to the log record that closes its session.
func pathCost(path string) int { return len(path) + 4 }

// Owned returns the session's ephemeral node at path, or nil.
func (s *Session) Owned(path string) *Ephemeral {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owned.byPath[s.config.Chroot+path]
}

func (s *Session) adopt(path string, zxid int64, position int) *Ephemeral {
	// The name was free, so whoever had it has lost it.
	s.forgetPath(path)
	node := &Ephemeral{session: s, path: path, zxid: zxid, position: position, created: time.Now(), gone: make(chan struct{})}
	s.owned.byPath[path] = node
	s.owned.pathBytes += pathCost(path)
	return node
}

func (s *Session) owns(node *Ephemeral) bool { return s.owned.byPath[node.path] == node }

func (s *Session) forgetPath(path string) {
	if node := s.owned.byPath[path]; node != nil {
		s.forget(node, nodeDeleted)
	}
}

// forget records that a node no longer exists.
func (s *Session) forget(node *Ephemeral, reason lossReason) {
	if !s.owns(node) {
		return
	}
	delete(s.owned.byPath, node.path)
	s.owned.pathBytes -= pathCost(node.path)
	if reason == nodeDeleted && node.leaving != nil && !node.leaving.finished {
		s.endHold(node, context.Canceled) // its holder gave it up, which is no loss
	}
	s.lose(node, reason)
	node.vacate(true)
	close(node.gone)
}

// Release ends the node's hold and deletes the node. If ctx ends first, the
// delete goes on until the node is gone or its session is.
func (c *Client) Release(ctx context.Context, node *Ephemeral) error {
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
	var err error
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
	return zkconn.Named("release", node.Path(), c.config.explain(err))
}

// discard sees to it that the node is deleted.
func (s *Session) discard(node *Ephemeral) {
	if !s.owns(node) || node.removal != nil {
		return
	}
	node.end(context.Canceled)
	removal := newWrite([]wire.Op{{Code: wire.OpDelete, Path: node.path, Version: wire.AnyVersion}})
	removal.removes, node.removal = node, removal
	if strings.Contains(zpath.Base(node.path), s.name) {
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
func (s *Session) removalFinished(node *Ephemeral, err error) {
	if err == nil || errors.Is(err, zkconn.ErrNoNode) {
		s.forget(node, nodeDeleted)
	} else if s.life.Err() == nil {
		s.log(zap.ErrorLevel, "cannot delete a released node", zap.String("path", node.Path()), zap.Error(err))
		s.after(s.holds.lease.sixteenths(4), func() {
			node.removal = nil
			s.discard(node)
		})
	}
}

// verify reads the node and reports whether it is still the one that we
// created. If we may not read it, a hold on it ends, since we could not tell
// when it goes. The mutex must not be held.
func (s *Session) verify(ctx context.Context, node *Ephemeral, watcher *Watcher) (stands bool) {
	call := newReadCall([]read{{code: wire.OpGetData, path: node.path, watcher: watcher}})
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
			if s.lose(node, nodeDeleted); node.onLoss == RemoveOnLoss {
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
