package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	dwellTime = 300 * time.Millisecond
	// evidenceAge bounds how old the sighting behind a grant can be: it travels, may
	// be shared for a while, and may then wait for the lease.
	evidenceAge = 2*maxDelay + 2*zkconn.EvidenceLife
)

// holds checks the grants of any recipe.
type holds struct {
	*fixture
	ledger *ledger
	limit  int // of the holders of one key
	// direct says that a grant reaches its caller with no further request.
	direct bool
	grants list[*grant]
}

// fenced is what all kinds of hold have in common.
type fenced interface {
	Token() int64
	Guard() zkrecipes.Op
}

type grant struct {
	holder string
	key    string
	shared bool
	token  int64
	node   *zkrecipes.OwnedNode
	writes []string
	direct bool

	start    time.Duration
	end      time.Duration // when the work returned, or heard of a loss
	returned time.Duration
	heard    bool // of a loss, through its context
	clean    bool // the call around the work reported no loss
}

func (g *grant) String() string {
	return fmt.Sprintf("%s's hold on %s from %v to %v", g.holder, g.node.Path(), g.start, g.end)
}

func newHolds(s *fixture, limit int, direct bool) *holds {
	return &holds{fixture: s, ledger: newLedger(s), limit: limit, direct: direct}
}

// use works under a hold, whose context is ctx. The work is careless: it writes
// once more whatever has happened, as a paused process would.
func (h *holds) use(ctx context.Context, a *actor, hold fenced, key string, shared bool, dwell time.Duration) *grant {
	guard := hold.Guard()
	g := &grant{holder: a.name, key: key, shared: shared, token: hold.Token(), node: guard.Node, direct: h.direct, start: h.now()}
	ended := make(chan time.Duration, 1)
	defer context.AfterFunc(ctx, func() { ended <- h.now() })()

	sleep(ctx, dwell)
	if h.operator.tookAt(g.node) != never && a.oneIn(3) && sleep(ctx, stuckAfter) {
		h.fail(Reported, "%v never heard that its node is gone", g)
	}
	if ctx.Err() != nil && a.oneIn(2) {
		time.Sleep(a.upTo(dwellTime))
	}
	if !a.oneIn(3) {
		h.write(a, g, guard)
	}

	g.returned, g.end = h.now(), h.now()
	g.heard = errors.Is(context.Cause(ctx), zkrecipes.ErrLost)
	if g.heard || ctx.Err() != nil && g.node.Lost() {
		g.end = <-ended
	}
	h.grants.add(g)
	return g
}

func (h *holds) write(a *actor, g *grant, guard zkrecipes.Op) {
	ctx, cancel := context.WithTimeout(context.Background(), a.upTo(sessionTimeout))
	defer cancel()
	id := h.newID()
	g.writes = append(g.writes, id)
	_, err := a.Transact(ctx, guard, h.ledger.op(id))
	h.ledger.told(err, id)
}

// finish records the result of Do or Run, whose work may never have begun.
func (g *grant) finish(err error) {
	if g != nil {
		g.clean = !errors.Is(err, zkrecipes.ErrLost)
	}
}

func (h *holds) check() {
	entries := h.ledger.read()
	for _, g := range h.grants.all() {
		h.did("grant")
		if g.heard {
			h.did("loss")
		}
		h.checkExclusion(g)
		h.checkFencing(g, entries)
		h.checkReport(g)
	}
}

// stands reports whether g was entitled to act at a time. A holder whose node the
// operator takes cannot know at once: that is inherent, and what guards are for.
func (h *holds) stands(g *grant, at time.Duration) bool {
	return g.start <= at && at < min(g.end, h.operator.tookAt(g.node))
}

func (g *grant) competes(other *grant) bool {
	return g != other && g.key == other.key && (!g.shared || !other.shared)
}

func (h *holds) checkExclusion(g *grant) {
	took := h.operator.tookAt(g.node)
	if g.direct && g.start-evidenceAge > took {
		h.fail(Exclusion, "%v began although its node went at %v", g, took)
	}
	if !h.stands(g, g.start) {
		return
	}
	var rivals []*grant
	for _, other := range h.grants.all() {
		if g.competes(other) && h.stands(other, g.start) {
			rivals = append(rivals, other)
		}
		if h.succeeds(other, g) && other.start < g.start {
			h.fail(Fencing, "%v has a lower token than the earlier %v", g, other)
		}
	}
	if len(rivals) >= h.limit {
		h.fail(Exclusion, "%v began during %v", g, rivals)
	}
}

// succeeds reports whether next could be granted only once g was gone.
func (h *holds) succeeds(next, g *grant) bool {
	return h.limit == 1 && g.competes(next) && next.token > g.token && next.start < h.operator.tookAt(next.node)
}

// goneBy returns a time at which g had surely ended on the server, or never.
func (h *holds) goneBy(g *grant) time.Duration {
	gone := h.operator.tookAt(g.node)
	for _, next := range h.grants.all() {
		if h.succeeds(next, g) {
			gone = min(gone, next.start)
		}
	}
	return gone
}

func (h *holds) checkFencing(g *grant, entries []entry) {
	for _, e := range entries {
		if slices.Contains(g.writes, e.id) && e.at > h.goneBy(g) {
			h.fail(Fencing, "%v wrote at %v, but was gone by %v", g, e.at, h.goneBy(g))
		}
	}
}

func (h *holds) checkReport(g *grant) {
	if g.clean && (g.heard || h.goneBy(g) < g.returned) {
		h.fail(Reported, "%v was lost before its work returned at %v, and the caller was not told", g, g.returned)
	}
}
