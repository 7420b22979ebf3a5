package session

import (
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// failureRate is the share of recent writes that the server refused.
type failureRate struct{ passed, failed float64 }

const failureMemory = 512 // writes

func (r *failureRate) record(passed, failed int) {
	r.passed += float64(passed)
	r.failed += float64(failed)
	if r.passed+r.failed > failureMemory {
		r.passed, r.failed = r.passed/2, r.failed/2
	}
}

// batchWrites is how many writes to merge so that two batches in three apply.
// One failure rolls back its whole batch, and a server reports only the first.
func (r failureRate) batchWrites() int {
	if r.failed < 1.5 {
		return maxMergedOps
	}
	return int(min(max(0.4*(r.passed+r.failed)/r.failed, 1), maxMergedOps))
}

// failsByItself reports whether a write whose operations up to the failed one are
// given would have failed without the earlier writes of its batch, which are now
// rolled back.
func failsByItself(ops []wire.Op, code wire.ErrCode, earlier []*write) bool {
	if code == wire.ErrQuotaExceeded {
		return len(earlier) == 0
	}
	return !slices.ContainsFunc(earlier, func(w *write) bool {
		return slices.ContainsFunc(w.ops, func(before wire.Op) bool {
			return slices.ContainsFunc(ops, func(op wire.Op) bool { return affects(before, op) })
		})
	})
}

// affects reports whether before can change the outcome of op.
func affects(before, op wire.Op) bool {
	a, b := before.Path, op.Path
	switch {
	case before.Code == wire.OpCheck:
		return false
	case before.Code == wire.OpSetData:
		return a == b
	case op.Mode.IsSequential() && zpath.Parent(a) == zpath.Parent(b):
		return true
	case before.Mode.IsSequential() && strings.HasPrefix(b, a), op.Mode.IsSequential() && strings.HasPrefix(a, b):
		return true
	}
	return a == b || strings.HasPrefix(b, a+"/") || op.Code == wire.OpDelete && strings.HasPrefix(a, b+"/")
}
