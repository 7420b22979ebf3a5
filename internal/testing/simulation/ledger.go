package simulation

import (
	"errors"
	"time"

	"github.com/zkrecipes/zkrecipes"
)

// ledgerRoot is left alone by the operator.
const ledgerRoot = "/ledger"

// ledger is where transactions leave their mark, so that the server itself tells
// which of them applied, when and in what order.
type ledger struct {
	fixture *fixture
	writes
}

type entry struct {
	id string
	at time.Duration // rounded down to a millisecond
}

func newLedger(s *fixture) *ledger {
	s.operator.store(ledgerRoot+s.path, "")
	return &ledger{fixture: s}
}

func (l *ledger) op(id string) zkrecipes.Op {
	return zkrecipes.CreateOp(ledgerRoot+l.fixture.path+"/", []byte(id), zkrecipes.WithMode(zkrecipes.PersistentSequential))
}

// read returns the entries in order, and checks them against what their writers were told.
func (l *ledger) read() []entry {
	var entries []entry
	var ids []string
	for _, n := range l.fixture.operator.tree(ledgerRoot + l.fixture.path)[1:] {
		entries = append(entries, entry{n.data, time.UnixMilli(n.stat.Ctime).Sub(l.fixture.began)})
		ids = append(ids, n.data)
	}
	l.verify(l.fixture, ids)
	return entries
}

// writes records what the callers of writes were told.
type writes struct{ list[write] }

type write struct {
	id  string
	err error
}

func (w *writes) told(err error, ids ...string) {
	for _, id := range ids {
		w.add(write{id, err})
	}
}

// verify checks that a write that succeeded is stored once, and one that failed is not.
func (w *writes) verify(s *fixture, stored []string) {
	times := map[string]int{}
	for _, id := range stored {
		times[id]++
	}
	for _, write := range w.all() {
		least, most := 0, 0
		switch {
		case write.err == nil || errors.Is(write.err, zkrecipes.ErrResultLost):
			least, most = 1, 1
			s.did("write")
		case errors.Is(write.err, zkrecipes.ErrUnknownOutcome):
			most = 1
		}
		if n := times[write.id]; n < least || n > most {
			s.fail(Intact, "%s is stored %d times, and its write returned %v", write.id, n, write.err)
		}
		delete(times, write.id)
	}
	for id := range times {
		s.fail(Intact, "%q is stored, but nobody wrote it", id)
	}
}
