package twophase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/follow"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// errNamesake is for a process of layout 1, which serves a name without an election.
// Each of the two would abort what the other prepares.
var errNamesake = zkconn.Because(zkrecipes.ErrUnsupported, "a process of an earlier release serves this name too; stop it first")

// activeParticipant is a participant for as long as this process holds its name.
type activeParticipant struct {
	*Participant
	guard zkrecipes.Op
	// These bound the running handlers, and not the transactions that await their
	// decision. Otherwise two participants could fill their places with different
	// transactions, each waiting for the other's vote. They are two because a
	// Prepare may wait for something that only a Commit frees.
	preparing, finishing chan struct{}
}

// dispatch starts work on each notice once. That work ends by deleting the notice.
func (a *activeParticipant) dispatch(ctx context.Context, group *errgroup.Group) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	var known map[string]chan struct{} // each is closed when its notice has gone
	for {
		inbox, err := retry.Value(ctx, rereadOn, func() (zkrecipes.Result, error) {
			return follow.Read(ctx, a.store.conn, zkrecipes.ChildrenQuery(a.store.inbox(a.name)), watcher)
		})
		if err != nil {
			return err
		}
		listed := make(map[string]chan struct{}, len(inbox.Children))
		for _, name := range inbox.Children {
			withdrawn := known[name]
			if withdrawn == nil {
				withdrawn = make(chan struct{})
				r := a.store.record(zpath.Unescape(name))
				r.untouched = known != nil // it is younger than our term
				group.Go(func() error { return a.serve(ctx, r, withdrawn) })
			}
			listed[name] = withdrawn
			delete(known, name)
		}
		for _, withdrawn := range known {
			close(withdrawn)
		}
		known = listed
		if err := watcher.Wait(ctx); err != nil {
			return err
		}
	}
}

// serve takes a transaction from wherever it stands to its acknowledgement.
func (a *activeParticipant) serve(ctx context.Context, r *record, withdrawn <-chan struct{}) error {
	err := retry.Do(ctx, rereadOn, func() error { return a.settle(ctx, r, withdrawn) })
	if err != nil {
		return err
	}
	return retry.Do(ctx, rereadOn, func() error { return r.acknowledge(ctx, a.name) })
}

// settle returns nil once the participant has carried out the decision, or has no part in it.
func (a *activeParticipant) settle(ctx context.Context, r *record, withdrawn <-chan struct{}) error {
	nodes, err := r.read(ctx, zkrecipes.DataQuery(r.dir), zkrecipes.DataQuery(r.vote(a.name)))
	if err != nil || !exists(nodes[1]) {
		return err
	}
	if err := r.decode(nodes[0].Data); err != nil {
		return err
	}
	vote := nodes[1]
	if text := string(vote.Data); r.untouched && (text == preparingText || text == yesText) {
		// If our node was deleted a moment ago, it is our successor, and the guard fails.
		return cmp.Or(r.write(ctx, a.guard), errNamesake)
	}
	var outcome Outcome
	switch vote.Stat.Version {
	case unstarted:
		r.untouched = true
		outcome, err = a.begin(ctx, r, withdrawn)
	case preparing:
		outcome, err = r.abort(ctx, fmt.Sprintf("%q was interrupted while it prepared", a.name))
	default:
		outcome, err = r.awaitDecision(ctx)
	}
	switch {
	case err != nil:
		return err
	case outcome == Committed:
		return a.carryOut(ctx, r, a.handlers.Commit)
	case outcome == Aborted:
		return a.carryOut(ctx, r, a.handlers.Abort)
	}
	return nil
}

// begin prepares, votes and returns the decision, or Undecided if there is nothing to carry out.
func (a *activeParticipant) begin(ctx context.Context, r *record, withdrawn <-chan struct{}) (Outcome, error) {
	select {
	case a.preparing <- struct{}{}:
	case <-withdrawn:
		return Undecided, nil
	case <-ctx.Done():
		return Undecided, zkconn.Ended(ctx)
	}
	prepared := sync.OnceFunc(func() { <-a.preparing })
	defer prepared()
	if err := a.markPreparing(ctx, r); err != nil {
		return Undecided, err
	}

	var outcome Outcome
	work, workCtx := errgroup.WithContext(ctx)
	prepareCtx, decided := context.WithCancelCause(workCtx)
	defer decided(nil)
	work.Go(func() (err error) {
		outcome, err = r.awaitDecision(workCtx)
		if err == nil {
			decided(ErrAborted)
		}
		return err
	})
	mayHaveVoted := false
	work.Go(func() (err error) {
		refusal := a.handlers.Prepare(prepareCtx, r.transaction())
		prepared()
		switch {
		case prepareCtx.Err() != nil:
		case refusal != nil:
			_, err = r.abort(workCtx, fmt.Sprintf("%q refused: %v", a.name, refusal))
		default:
			mayHaveVoted, err = a.voteYes(workCtx, r)
		}
		return err
	})
	err := work.Wait()
	switch {
	case mayHaveVoted:
		return outcome, err
	case a.guard.Node.Lost():
		a.abortLate(ctx, r)
		return Undecided, zkrecipes.ErrLost
	case errors.Is(context.Cause(ctx), errNamesake):
		a.abortLate(ctx, r)
	}
	return Aborted, err
}

// markPreparing is what makes a restart call Abort for a Prepare that never finished.
func (a *activeParticipant) markPreparing(ctx context.Context, r *record) error {
	err := r.write(ctx, a.guard,
		zkrecipes.SetOp(r.vote(a.name), []byte(preparingText), unstarted), zkrecipes.CheckOp(r.coordinator(), zkrecipes.AnyVersion))
	r.untouched = retry.Is(err, retry.Conflict|retry.Unapplied)
	if !errors.Is(err, zkrecipes.ErrNoNode) {
		return err
	}
	_, abortErr := r.abort(ctx, coordinatorGone)
	return cmp.Or(abortErr, err) // read again: the abort has acknowledged for us
}

func (a *activeParticipant) voteYes(ctx context.Context, r *record) (mayHaveVoted bool, err error) {
	err = retry.Do(ctx, retry.Interrupted, func() error {
		err := r.write(ctx, a.guard, zkrecipes.SetOp(r.vote(a.name), []byte(yesText), preparing))
		if errors.Is(err, zkrecipes.ErrNoNode) {
			return nil // unless an earlier attempt applied, nobody has seen a yes
		}
		if retry.Is(err, retry.Conflict) {
			err = nil // an earlier attempt applied, or the decision will tell
		}
		mayHaveVoted = mayHaveVoted || err == nil || retry.Is(err, retry.InDoubt|retry.Closed)
		return err
	})
	return mayHaveVoted, err
}

// abortLate undoes a Prepare that outlasted our hold on the name. The next
// process may have called Abort while it still ran, and acknowledged.
func (a *activeParticipant) abortLate(ctx context.Context, r *record) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lateAbortLimit)
	defer cancel()
	if err := a.carryOut(ctx, r, a.handlers.Abort); err != nil {
		r.conn.Logger().Error("cannot abort after losing the name", zap.String("path", r.dir), zap.String("participant", a.name), zap.Error(err))
	}
}

func (r *record) transaction() Transaction { return Transaction{ID: r.id, Payload: r.payload} }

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

// errHandler paces a handler as a refusal, whatever its own error matches.
var errHandler = errors.New("the handler failed")

func (a *activeParticipant) carryOut(ctx context.Context, r *record, handler func(context.Context, Transaction) error) error {
	var pacer retry.Pacer
	for {
		select {
		case a.finishing <- struct{}{}:
		case <-ctx.Done():
			return zkconn.Ended(ctx)
		}
		err := handler(ctx, r.transaction())
		<-a.finishing
		if err == nil {
			return nil
		}
		r.conn.Logger().Warn("cannot carry out a decision yet", zap.String("path", r.dir), zap.String("participant", a.name), zap.Error(err))
		pacer.Record(errHandler)
		if err := pacer.Wait(ctx); err != nil {
			return err
		}
	}
}
