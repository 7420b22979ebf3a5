// Package election chooses one leader among processes.
//
// # Guarantees
//
// Candidates lead in the order in which they joined. When a leader's session is
// in danger, its context ends before anyone else can be elected, without a word
// from any server. While its session lives, nobody is elected until its function
// has returned. A term survives an outage shorter than a quarter of the session
// timeout.
//
// No timer can stop a process that is paused, and a leader learns only after the
// fact that an operator deleted its node. Against both, fence your writes with
// the term's token or guard.
//
// # Nodes
//
// Each candidate is an ephemeral sequential child of the path, named
// lock-<session>-<sequence>, whose data is its id. It watches only its
// predecessor and itself. To share a path with Curator, use [Interop] or [LatchInterop].
//
// # Failure
//
// A candidate keeps its place across reconnects. After losing a term or its
// session it joins the end of the line. When Run returns, its node is gone or
// being removed in the background.
package election

import (
	"context"
	"errors"
	"iter"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var (
	// ErrNoLeader says that there is no candidate.
	ErrNoLeader = zkconn.NewError("no leader", zkconn.State)
	// ErrRevoked is the cause of a leader's context when it is asked to resign. It is lock.ErrRevoked.
	ErrRevoked = waitline.ErrRevoked
	// ErrMismatch says that the path is in use by contenders with other rules.
	ErrMismatch = waitline.ErrMismatch
)

// Election is safe for many goroutines. Each call of Run is a candidate.
type Election struct{ line waitline.Line }

// Option changes a setting of [New].
type Option func(*Election)

// Interop shares the path with Curator's LeaderSelector. Every candidate needs it.
func Interop() Option { return func(e *Election) { e.line.Marker = waitline.Mutex } }

// LatchInterop shares the path with Curator's LeaderLatch. Every candidate needs it.
func LatchInterop() Option { return func(e *Election) { e.line.Marker = waitline.Latch } }

// WithMaxHold ends a term as lost once it has lasted so long, and elects the next
// candidate even if the function has not returned. It is for leaders that may hang.
func WithMaxHold(longest time.Duration) Option {
	return func(e *Election) { e.line.SetMaxHold(longest) }
}

// New returns the election at path. It does no I/O.
func New(conn zkrecipes.Conn, path string, options ...Option) *Election {
	e := &Election{line: waitline.Line{Place: args.Place{Conn: conn, Dir: path}, Recipe: "election"}}
	args.Configure(&e.line.Place, e, options)
	return e
}

// Term is one spell of leadership.
type Term struct{ hold *waitline.Hold }

// Context ends with the term: on loss with cause zkrecipes.ErrLost, or once the
// function has returned. Unlike the function's own context it outlasts a
// shutdown or a revocation, so a leader can flush under it.
func (t Term) Context() context.Context { return t.hold.Lasting() }

// Token is greater than that of every earlier term.
func (t Term) Token() int64 { return t.hold.Token() }

// Guard returns an operation that fails its transaction with zkrecipes.ErrLost
// unless the term lasts.
func (t Term) Guard() zkrecipes.Op { return t.hold.Guard() }

// Run campaigns under id and calls lead once elected. If the term is lost, it
// cancels lead's context with cause zkrecipes.ErrLost, waits for lead to return
// and campaigns again; likewise, with cause [ErrRevoked], if it is asked to
// resign. It resigns and returns lead's result when lead returns of
// its own accord, and the context's error when ctx ends. In both cases the error
// also matches zkrecipes.ErrLost if the term did not last until lead returned.
func (e *Election) Run(ctx context.Context, id string, lead func(ctx context.Context, term Term) error) error {
	line := e.line
	line.Data = []byte(id)
	if lead == nil {
		return zkconn.Named("campaign", line.Dir, args.ErrNilFunction)
	}
	var pacer retry.Pacer
	for ctx.Err() == nil && pacer.Wait(ctx) == nil {
		hold, err := line.Take(ctx, true, zkrecipes.KeepOnLoss)
		if retry.Is(err, retry.Unapplied) || err != nil && ctx.Err() != nil {
			pacer.Record(err)
			continue
		} else if err != nil {
			return err
		}
		e.countLeader(hold.Lasting())
		again, err := serve(ctx, hold, lead)
		if !again {
			return err
		}
		pacer.Record(zkrecipes.ErrLost)
	}
	return zkconn.Named("campaign", line.Dir, zkconn.Ended(ctx))
}

// countLeader keeps the metric at 1 for as long as the term lasts.
func (e *Election) countLeader(term context.Context) {
	meter := e.line.Conn.Telemetry().Meter
	if meter == nil {
		return
	}
	leading, err := meter.Int64UpDownCounter("zkrecipes.election.leading", metric.WithDescription("Terms that this client holds, by path."))
	if err != nil {
		e.line.Conn.Logger().Warn("cannot count terms", zap.Error(err))
		return
	}
	path := metric.WithAttributes(attribute.String("path", e.line.Dir))
	always := context.WithoutCancel(term)
	leading.Add(always, 1, path)
	context.AfterFunc(term, func() { leading.Add(always, -1, path) })
}

// serve runs one term, and says whether to campaign for another.
func serve(ctx context.Context, hold *waitline.Hold, lead func(context.Context, Term) error) (again bool, err error) {
	var deposed, stopped bool
	err = waitline.During(ctx, hold, []*waitline.Hold{hold}, func(leading context.Context) error {
		err := lead(leading, Term{hold})
		// After a pause, a guard is refused before any timer has ended the context.
		deposed = hold.Context().Err() != nil || errors.Is(err, zkrecipes.ErrLost) && !time.Now().Before(hold.Guard().Node.Session().LeaseEnd())
		stopped = leading.Err() != nil && !deposed
		return err
	})
	switch {
	case stopped && err == nil:
		return true, nil // Run reports the end of its context
	case ctx.Err() != nil && errors.Is(err, zkrecipes.ErrLost):
		return false, errors.Join(err, zkconn.Ended(ctx))
	}
	return deposed, err
}

// Candidate is a leader, or one who waits to lead.
type Candidate struct {
	// ID is what it gave to Run.
	ID string
	// Session is the id of its session.
	Session int64
	// Since is when it joined, by the server's clock.
	Since time.Time
}

func candidate(c waitline.Contender) Candidate {
	return Candidate{ID: string(c.Data), Session: c.Session, Since: c.Since}
}

// Leader returns who led a moment ago, or [ErrNoLeader]. Only a Term proves leadership.
func (e *Election) Leader(ctx context.Context) (Candidate, error) {
	first, err := e.line.First(ctx, nil)
	if err == nil && !first.Holds {
		err = zkconn.Named("find leader", e.line.Dir, ErrNoLeader)
	}
	return candidate(first), err
}

// Candidates returns the leader and then the others in order of succession.
func (e *Election) Candidates(ctx context.Context) ([]Candidate, error) {
	contenders, err := e.line.Contenders(ctx)
	var candidates []Candidate
	for _, c := range contenders {
		candidates = append(candidates, candidate(c))
	}
	return candidates, err
}

// Leadership is what [Election.Watch] saw.
type Leadership struct {
	// Candidate is the leader, or zero unless Elected is set.
	Candidate
	// Elected is false while there is no candidate.
	Elected bool
	// Stale marks a repeat of the last value when the connection is lost.
	Stale bool
	// Err is set on the last value if the watch cannot go on.
	Err error
}

// Watch yields the present leader and each later one until ctx ends. It may
// skip a short term.
func (e *Election) Watch(ctx context.Context) iter.Seq[Leadership] {
	source := follow.Source[waitline.Contender]{
		Read: e.line.First,
		Same: func(a, b waitline.Contender) bool { return a.Node == b.Node && a.Since.Equal(b.Since) },
	}
	return func(yield func(Leadership) bool) {
		source.Run(ctx, func(first waitline.Contender, stale bool, err error) bool {
			return yield(Leadership{Candidate: candidate(first), Elected: first.Holds, Stale: stale, Err: err})
		})
	}
}
