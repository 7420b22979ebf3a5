package session

import (
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const (
	quotaDir  = "/zookeeper/quota"
	quotaLife = time.Minute
	// A flight may hold this share of the writes that a quota has let through.
	quotaShare = 8
)

// quotas limits how far merging takes a tree past a hard quota. A server checks
// each write against what was committed, so all the writes of a flight pass
// together. Under a quota, flights therefore start at one write and grow slowly.
type quotas struct {
	dirs    []string // the top-level directories that have a quota in them
	checked time.Time
	passed  int // writes since the last refusal
}

func (q quotas) window() int { return 1 + q.passed/quotaShare }

// covers reports whether a quota may count what w adds.
func (q quotas) covers(w *write) bool {
	return len(q.dirs) > 0 && slices.ContainsFunc(w.ops, func(op wire.Op) bool {
		top, _, _ := strings.Cut(op.Path[1:], "/")
		return (op.Code.IsCreate() || op.Code == wire.OpSetData) && slices.Contains(q.dirs, top)
	})
}

func (s *Session) refreshQuotas() {
	q := &s.quotas
	if time.Since(q.checked) < quotaLife {
		return
	}
	q.checked = time.Now()
	s.pipe.sendOp(wire.Op{Code: wire.OpGetChildren, Path: quotaDir}, func(answer *reply) {
		if answer == nil || answer.throttled() {
			q.checked = time.Time{}
		} else if len(answer.results) == 1 {
			q.dirs = answer.results[0].Children
		}
	})
}
