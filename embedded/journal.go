package embedded

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/server/store"
	"github.com/zkrecipes/zkrecipes/internal/server/tree"
)

type saver interface {
	Save(*store.Batch) error
	Close() error
}

// journal makes the server durable. Requests change the tree in memory at once,
// and all output waits until a save that began after it was queued has ended.
// What changes during one save goes into the next, so writes commit in groups.
//
// Server.mu guards it. A nil journal saves nothing and holds nothing.
type journal struct {
	store    saver
	wake     chan struct{}
	unsaved  bool
	saving   bool
	wiped    bool
	sessions map[int64]struct{}
}

func (s *Server) openJournal() error {
	disk, state, err := store.Open(s.dataDir)
	if err != nil {
		return err
	}
	s.journal = &journal{store: disk, wake: make(chan struct{}, 1), sessions: map[int64]struct{}{}}
	if len(state.Nodes) == 0 && state.Zxid == 0 {
		s.tree.TrackChanges()
	} else if err := s.restore(&state); err != nil {
		return err
	}
	s.running.Go(s.keepSaving)
	return nil
}

func (s *Server) restore(state *store.State) error {
	restored, err := tree.Restore(state.Zxid, state.Nodes)
	if err != nil {
		return err
	}
	s.setTree(restored)
	s.lastSession = max(s.lastSession, state.LastSession)
	for _, saved := range state.Sessions {
		s.sessions[saved.ID] = &session{Session: saved}
	}
	return nil
}

func (j *journal) changed() {
	if j != nil {
		j.unsaved = true
	}
}

func (j *journal) sessionChanged(id int64) {
	if j != nil {
		j.unsaved, j.sessions[id] = true, struct{}{}
	}
}

func (j *journal) startOver(fresh *tree.Tree) {
	if j != nil {
		j.unsaved, j.wiped = true, true
		fresh.TrackChanges()
	}
}

// holdsOutput reports whether memory is ahead of the disk.
func (j *journal) holdsOutput() bool { return j != nil && (j.unsaved || j.saving) }

// requestSave does nothing during a save, which asks for the next as it ends.
func (j *journal) requestSave() {
	if !j.saving {
		select {
		case j.wake <- struct{}{}:
		default:
		}
	}
}

func (s *Server) keepSaving() {
	for {
		select {
		case <-s.journal.wake:
			s.save()
		case <-s.done:
			s.save()
			return
		}
	}
}

func (s *Server) save() {
	s.mu.Lock()
	defer s.unlock()
	j := s.journal
	if !j.unsaved || s.failure != nil {
		return
	}
	batch, waiting := s.takeBatch(), s.unflushed
	for _, c := range waiting {
		c.listed, c.syncing = false, len(c.out)-c.released
	}
	s.unflushed, j.unsaved, j.saving = nil, false, true

	s.mu.Unlock()
	err := j.store.Save(batch)
	s.mu.Lock()

	if err != nil {
		s.failure = fmt.Errorf("embedded: data directory %s: %w", s.dataDir, err)
		s.log.Error("stopping: cannot save", zap.Error(s.failure))
		s.shutDown()
		return
	}
	j.saving = false
	for _, c := range waiting {
		s.release(c, c.released+c.syncing)
	}
}

func (s *Server) takeBatch() *store.Batch {
	j := s.journal
	batch := &store.Batch{Wipe: j.wiped, State: store.State{Zxid: s.tree.Zxid(), LastSession: s.lastSession}}
	batch.Nodes, batch.DeletedNodes = s.tree.TakeUnsaved()
	for id := range j.sessions {
		if sess := s.sessions[id]; sess != nil {
			batch.Sessions = append(batch.Sessions, sess.Session)
		} else {
			batch.EndedSessions = append(batch.EndedSessions, id)
		}
	}
	j.wiped = false
	clear(j.sessions)
	return batch
}
