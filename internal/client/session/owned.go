package session

import (
	"context"
	"errors"
	"time"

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

func (o *ownedNodes) hasFixedName() bool {
	for _, node := range o.byPath {
		if !node.hasUniqueName() {
			return true
		}
	}
	return false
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
			if string(found.Data) == zkconn.RevokeRequest {
				node.revoke()
			}
		case found.Err == nil || errors.Is(found.Err, zkconn.ErrNoNode):
			s.forget(node, nodeDeleted)
		default:
			s.lose(node, nodeDeleted)
			if node.onLoss == zkconn.RemoveOnLoss {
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
