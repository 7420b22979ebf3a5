package session

import (
	"slices"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// recognizeLocalSession corrects the reply to a transaction. A follower that may
// not upgrade a local session forwards its transactions all the same, and the
// leader, which does not know the session, fails the first ephemeral create as
// expired. Believing that would end one session after another.
func (s *Session) recognizeLocalSession(answer *reply) {
	index, code := answer.failure()
	flight := s.writes.flight
	if code != wire.ErrSessionExpired || flight == nil || answer.results[index].Code != wire.OpError || s.ownsNodes() {
		return
	}
	asked := slices.IndexFunc(flight.batches, func(b *batch) bool { return !b.answered })
	if asked >= 0 && flight.batches[asked].createsEphemeralAt(index) {
		answer.results[index].Err = driver.EphemeralOnLocalSession
	}
}

// ownsNodes is proof that the leader knows the session.
func (s *Session) ownsNodes() bool {
	return len(s.owned.byPath) > 0 || len(s.receipts.ready) > 0
}

func (b *batch) createsEphemeralAt(index int) bool {
	if index < b.firstOp() || index >= b.firstOp()+b.ops {
		return false
	}
	write, op := b.locate(index - b.firstOp())
	return b.writes[write].ops[op].Mode.IsEphemeral()
}
