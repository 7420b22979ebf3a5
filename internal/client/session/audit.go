package session

import (
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// lateCreateAudits covers four session timeouts. By then a server has dropped a
// connection that it could not serve, or the ensemble has dropped the server.
const lateCreateAudits = 8

// audit looks twice in a session timeout for what a server does not announce.
type audit struct {
	timer *time.Timer
	// inquiries is how many audits are yet to look for orphans. A create without a
	// receipt is in flight through an observer, we move to another server and find
	// no node, and then the create arrives. A leader refuses it as from a moved
	// session, but not behind observerMasterPort.
	inquiries int
}

func (s *Session) scheduleAudit() {
	s.audit.timer = s.after(s.holds.lease.sixteenths(8), func() {
		s.scheduleAudit()
		if s.pipe == nil {
			return
		}
		if s.audit.inquiries > 0 && s.writes.state.mayWrite() {
			s.audit.inquiries--
			s.writes.state = inquiryDue
		}
		s.auditWatches()
		s.wakePump()
	})
}

// auditWatches resets the watchers whose watch is gone without an event. A server
// uses a watch up, and tells nobody, if we may not read the node when it changes.
func (s *Session) auditWatches() {
	for path, entry := range s.watches.byPath {
		for _, kind := range []watchKind{dataWatch, childWatch} {
			switch {
			case len(entry.watchers[kind]) == 0:
			case entry.servedByTree(kind):
				s.reset(path, entry, kind) // a tree watch leaves no trace of what it hid
			default:
				s.checkWatch(path, kind)
			}
		}
	}
}

// checkWatch relies on the order of replies: an event that used the watch up comes
// before this answer, and a read that sets it anew is answered after.
func (s *Session) checkWatch(path string, kind watchKind) {
	s.pipe.sendOp(wire.Op{Code: wire.OpCheckWatches, Path: path, WatchKind: removalKinds[kind]}, func(answer *reply) {
		entry := s.watches.byPath[path]
		if answer == nil || entry == nil {
			return
		}
		if _, code := answer.failure(); code == wire.ErrNoWatcher {
			s.reset(path, entry, kind)
			s.tidyWatch(path, entry)
		}
	})
}
