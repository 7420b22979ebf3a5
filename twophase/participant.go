package twophase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// maxConcurrent is how many transactions a participant works on at once.
const maxConcurrent = 1024

// Transaction is what a coordinator proposed.
type Transaction struct {
	ID      string
	Payload []byte
}

// Handlers do a participant's work. Different transactions run concurrently, but
// the calls for one never overlap.
type Handlers struct {
	// Prepare votes yes by returning nil, and must then be able to commit even
	// after a crash. Its context ends if the transaction is aborted meanwhile.
	Prepare func(context.Context, Transaction) error
	// Commit is repeated until it returns nil, and may come again after a restart.
	Commit func(context.Context, Transaction) error
	// Abort is repeated like Commit. It also follows a Prepare that failed, or
	// that a crash cut short or kept from starting.
	Abort func(context.Context, Transaction) error
}

// Participant takes part in the transactions that name it.
type Participant struct {
	store    store
	name     string
	handlers Handlers
}

// NewParticipant returns the participant with the name at path. Run each name in
// one process at a time. It does no I/O.
func NewParticipant(conn zkrecipes.Conn, path, name string, handlers Handlers) *Participant {
	return &Participant{store: store{conn, path}, name: name, handlers: handlers}
}

// Run finishes the transactions that an earlier run left and serves new ones,
// across sessions, until ctx ends or an error that waiting cannot cure. It
// returns why it stopped, after all handlers have returned.
func (p *Participant) Run(ctx context.Context) error {
	return zkconn.Named("participate", p.store.path, p.run(ctx))
}

func (p *Participant) run(ctx context.Context) error {
	if err := cmp.Or(p.store.check(), checkName(p.name)); err != nil {
		return err
	}
	if h := p.handlers; h.Prepare == nil || h.Commit == nil || h.Abort == nil {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "a participant needs Prepare, Commit and Abort")
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(1 + maxConcurrent)
	group.Go(func() error { return p.dispatch(groupCtx, group) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return zkconn.Ended(ctx)
}

// dispatch starts work on each notice once. That work ends by deleting the notice.
func (p *Participant) dispatch(ctx context.Context, group *errgroup.Group) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for known := map[string]bool{}; ; {
		var inbox zkrecipes.Result
		err := untilSure(ctx, func() (err error) {
			inbox, err = follow.Read(ctx, p.store.conn, zkrecipes.ChildrenQuery(p.store.inbox(p.name)), watcher)
			return err
		})
		if err != nil {
			return err
		}
		listed := make(map[string]bool, len(inbox.Children))
		for _, name := range inbox.Children {
			if listed[name] = true; !known[name] {
				group.Go(func() error { return p.serve(ctx, p.store.record(zpath.Unescape(name))) })
			}
		}
		known = listed
		if err := watcher.Wait(ctx); err != nil {
			return err
		}
	}
}

// serve takes a transaction from wherever it stands to its acknowledgement.
func (p *Participant) serve(ctx context.Context, r *record) error {
	err := untilSure(ctx, func() error { return p.settle(ctx, r) })
	if err != nil {
		return err
	}
	return untilSure(ctx, func() error { return r.acknowledge(ctx, p.name) })
}

// untilSure repeats a step that starts from what is stored. It outlasts an outage
// even if the client gives up on single calls, as others wait for the participant.
func untilSure(ctx context.Context, step func() error) error {
	for {
		if err := step(); ctx.Err() != nil || !mustReread(err) && !errors.Is(err, zkrecipes.ErrConnectionLost) {
			return err
		}
	}
}

// settle returns nil once the participant has carried out the decision, or has no part in it.
func (p *Participant) settle(ctx context.Context, r *record) error {
	nodes, err := r.read(ctx, zkrecipes.DataQuery(r.dir), zkrecipes.DataQuery(r.vote(p.name)))
	if err != nil || !exists(nodes[1]) {
		return err
	}
	if err := r.decode(nodes[0].Data); err != nil {
		return err
	}
	var outcome Outcome
	switch nodes[1].Stat.Version {
	case unstarted:
		outcome, err = p.begin(ctx, r)
	case preparing:
		outcome, err = r.abort(ctx, fmt.Sprintf("%q was interrupted while it prepared", p.name))
	default:
		outcome, err = r.awaitDecision(ctx)
	}
	switch {
	case err != nil:
		return err
	case outcome == Committed:
		return p.carryOut(ctx, r, p.handlers.Commit)
	case outcome == Aborted:
		return p.carryOut(ctx, r, p.handlers.Abort)
	}
	return nil
}

// begin prepares, votes and returns the decision, or Undecided if there is nothing to carry out.
func (p *Participant) begin(ctx context.Context, r *record) (Outcome, error) {
	// This mark is what makes a restart call Abort for a Prepare that never finished.
	err := r.write(ctx, zkrecipes.SetOp(r.vote(p.name), []byte("preparing"), unstarted), zkrecipes.CheckOp(r.coordinator(), zkrecipes.AnyVersion))
	if errors.Is(err, zkrecipes.ErrNoNode) {
		if _, err = r.abort(ctx, coordinatorGone); err == nil {
			err = zkrecipes.ErrNoNode // read again: the abort has excused us, unless a namesake began
		}
	}
	if err != nil {
		return Undecided, err
	}

	var outcome Outcome
	work, workCtx := errgroup.WithContext(ctx)
	prepareCtx, decided := context.WithCancelCause(workCtx)
	work.Go(func() (err error) {
		if outcome, err = r.awaitDecision(workCtx); err == nil {
			decided(ErrAborted)
		}
		return err
	})
	mayHaveVoted := false
	work.Go(func() error {
		if refusal := p.handlers.Prepare(prepareCtx, r.transaction()); prepareCtx.Err() != nil {
			return nil
		} else if refusal != nil {
			_, err := r.abort(workCtx, fmt.Sprintf("%q refused: %v", p.name, refusal))
			return err
		}
		mayHaveVoted = true
		return r.voteYes(workCtx, p.name)
	})
	err = work.Wait()
	if decided(nil); !mayHaveVoted {
		outcome = Aborted // even if a namesake has acknowledged and the nodes are gone
	}
	return outcome, err
}

func (r *record) transaction() Transaction { return Transaction{ID: r.id, Payload: r.payload} }

func (r *record) voteYes(ctx context.Context, name string) error {
	return untilSure(ctx, func() error {
		err := r.write(ctx, zkrecipes.SetOp(r.vote(name), []byte("yes"), preparing))
		return unless(unless(err, zkrecipes.ErrBadVersion), zkrecipes.ErrNoNode)
	})
}

// awaitDecision aborts if the coordinator dies or overstays its timeout. That
// runs from now, as clocks differ, and is for a coordinator that hangs.
func (r *record) awaitDecision(ctx context.Context) (Outcome, error) {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	deadline := time.After(time.Duration(r.TimeoutMillis) * time.Millisecond)
	for {
		// Every decision changes or deletes the coordinator's node.
		nodes, err := r.read(ctx, zkrecipes.DataQuery(r.coordinator()).Watched(watcher), zkrecipes.DataQuery(r.decision()))
		switch {
		case err != nil:
			return Undecided, err
		case exists(nodes[1]):
			return r.outcomeOf(nodes[1])
		case !exists(nodes[0]):
			return r.abort(ctx, coordinatorGone)
		}
		select {
		case <-watcher.Ready():
			watcher.Take()
		case <-deadline:
			return r.abort(ctx, "the deadline passed")
		case <-ctx.Done():
			return Undecided, zkconn.Ended(ctx)
		}
	}
}

func (p *Participant) carryOut(ctx context.Context, r *record, handler func(context.Context, Transaction) error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, 10*time.Second
	for {
		err := handler(ctx, r.transaction())
		if err == nil {
			return nil
		}
		r.conn.Logger().Warn("cannot carry out a decision yet", zap.String("path", r.dir), zap.String("participant", p.name), zap.Error(err))
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return zkconn.Ended(ctx)
		}
		// Only this notices that the client was closed.
		if _, err := r.conn.Session(ctx); err != nil {
			return err
		}
	}
}
