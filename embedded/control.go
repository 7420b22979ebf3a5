package embedded

import (
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/server/tree"
)

// Stop disconnects all clients and turns new ones away until a restart. No
// session expires meanwhile. The server keeps its port, so that nobody else can
// take it, and closes each connection that arrives.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.unlock()
	s.stopService()
}

// Restart stops the server if it is running and starts it again at the same
// address. Nodes and sessions survive, and session timeouts start afresh.
func (s *Server) Restart() {
	s.mu.Lock()
	defer s.unlock()
	s.stopService()
	s.resumeService()
}

// RestartEmpty is Restart with all nodes and sessions lost, also from the data
// directory. Zxids, and so fencing tokens, keep rising, unless the server has
// [WithZxidsFromZero].
func (s *Server) RestartEmpty() {
	s.mu.Lock()
	defer s.unlock()
	s.stopService()
	clear(s.sessions)
	s.setTree(s.emptyTree(s.tree.Zxid()))
	s.journal.startOver(s.tree)
	s.resumeService()
}

// Expire ends a session as if it had timed out. Its ephemeral nodes are gone when
// Expire returns. A session that has already ended is ignored.
func (s *Server) Expire(sessionID int64) {
	s.mu.Lock()
	defer s.unlock()
	if sess := s.sessions[sessionID]; sess != nil {
		s.expire(sess)
	}
}

// SweepContainers deletes emptied containers and nodes past their TTL now.
func (s *Server) SweepContainers() {
	s.mu.Lock()
	defer s.unlock()
	s.sweep()
}

// SetSequence presets the number that the next sequential child of path gets.
func (s *Server) SetSequence(path string, next int32) error {
	return s.preset((*tree.Tree).SetSequence, path, next)
}

// SetVersion presets the version of a node's data. No watch fires.
func (s *Server) SetVersion(path string, version int32) error {
	return s.preset((*tree.Tree).SetVersion, path, version)
}

func (s *Server) preset(set func(*tree.Tree, string, int32) bool, path string, value int32) error {
	s.mu.Lock()
	defer s.unlock()
	found := set(s.tree, path, value)
	if !found {
		return fmt.Errorf("embedded: preset %q: %w", path, zk.ErrNoNode)
	}
	s.journal.changed()
	return nil
}

// Stats counts what a server holds.
type Stats struct {
	Sessions    int // that have not ended
	Connections int // that are open, with or without a session
	Watches     int // as in ZooKeeper, a persistent watch counts twice unless it is recursive
	Ephemerals  int // of all sessions
	Nodes       int // a new server has four
	EventsSent  int // since Start
}

// Stats returns the server's counts at one instant.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.unlock()
	return s.stats()
}

func (s *Server) stats() Stats {
	return Stats{
		Sessions:    len(s.sessions),
		Connections: len(s.conns),
		Watches:     s.watches.Len(),
		Ephemerals:  s.tree.Ephemerals(),
		Nodes:       s.tree.Len(),
		EventsSent:  s.eventsSent,
	}
}
