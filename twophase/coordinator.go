package twophase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// MaxParticipants is the most that one transaction can name.
	MaxParticipants = 500

	votesPerRead   = 32
	defaultTimeout = 30 * time.Second
	// decisionGrace is how long a decision may take once the caller's context has ended.
	decisionGrace = time.Second
)

// ErrAborted says that a transaction did not commit and never will.
var ErrAborted = zkconn.NewError("the transaction was aborted", zkconn.State)

// Outcome is the state of a transaction's decision.
type Outcome int

// The outcomes.
const (
	Undecided Outcome = iota
	Committed
	Aborted
)

func (o Outcome) String() string {
	switch o {
	case Committed:
		return "committed"
	case Aborted:
		return "aborted"
	default:
		return "undecided"
	}
}

// Coordinator runs transactions. It is safe for many goroutines, and a path may have any number.
type Coordinator struct {
	store   store
	timeout time.Duration
	invalid error // what was wrong with the options
}

// Option changes a setting of [NewCoordinator].
type Option func(*Coordinator)

// WithTimeout sets how long the participants have to vote. The default is 30 seconds.
func WithTimeout(timeout time.Duration) Option { return func(c *Coordinator) { c.timeout = timeout } }

// NewCoordinator returns a coordinator for the participants at path. It does no I/O.
func NewCoordinator(conn zkrecipes.Conn, path string, options ...Option) *Coordinator {
	c := &Coordinator{store: store{conn, path}, timeout: defaultTimeout}
	c.invalid = args.Apply(c, options)
	return c
}

// Run proposes the payload to the participants, and returns the transaction's id
// once it is decided. A nil error means commit, which the participants then carry
// out; see [Coordinator.Wait]. After zkrecipes.ErrUnknownOutcome it may have gone
// either way. After any other error, such as [ErrAborted], nobody commits.
//
// If ctx ends, Run aborts, which may take it up to a second more.
func (c *Coordinator) Run(ctx context.Context, payload []byte, participants ...string) (id string, err error) {
	if err := c.check(participants); err != nil {
		return "", zkconn.Named("propose", c.store.path, err)
	}
	r := c.store.record(uuid.NewString())
	r.Format, r.Participants, r.TimeoutMillis, r.payload = format, participants, c.timeout.Milliseconds(), payload
	return r.id, zkconn.Named("commit", r.dir, c.run(ctx, r))
}

func (c *Coordinator) check(participants []string) error {
	if err := cmp.Or(c.store.check(), c.invalid); err != nil {
		return err
	}
	if c.timeout < time.Millisecond {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "the timeout must be at least 1ms, not %v", c.timeout)
	}
	if n := len(participants); n < 1 || n > MaxParticipants {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "a transaction needs from 1 to %d participants, not %d", MaxParticipants, n)
	}
	for i, name := range participants {
		if err := checkName(name); err != nil {
			return err
		}
		if slices.Contains(participants[:i], name) {
			return zkconn.Because(zkrecipes.ErrInvalidArgument, "the participant %q is named twice", name)
		}
	}
	return nil
}

func checkName(name string) error {
	if name == "" || !utf8.ValidString(name) {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "a participant's name must be text and not empty, unlike %q", name)
	}
	return nil
}

func (c *Coordinator) run(ctx context.Context, r *record) error {
	voting, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	deciding, cancelDeciding := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelDeciding()
	defer context.AfterFunc(voting, func() { time.AfterFunc(decisionGrace, cancelDeciding) })()

	node, err := r.propose(voting)
	if errors.Is(err, zkrecipes.ErrUnknownOutcome) {
		// The proposal is in doubt, but the outcome is not, so err must not show through.
		return r.giveUp(deciding, cmp.Or(voting.Err(), errors.New(coordinatorGone)))
	} else if err != nil {
		return err
	}
	// Without this node the participants abort by themselves.
	defer func() { _ = r.conn.Release(deciding, node) }()
	if err := r.collectVotes(voting, node); err != nil {
		return r.giveUp(deciding, err)
	}
	return r.commit(deciding, node)
}

// propose creates all the transaction's nodes at once, and returns the coordinator's.
func (r *record) propose(ctx context.Context) (*zkrecipes.OwnedNode, error) {
	return retry.Value(ctx, retry.Expired, func() (*zkrecipes.OwnedNode, error) {
		session, err := r.conn.Session(ctx)
		if err != nil {
			return nil, err
		}
		r.Session = session.Name()
		ops := []zkrecipes.Op{
			zkrecipes.CreateOp(r.coordinator(), nil, zkrecipes.WithMode(zkrecipes.Ephemeral), zkrecipes.WithParents()),
			zkrecipes.CreateOp(r.dir, r.encode(), zkrecipes.WithParents()),
		}
		for _, name := range r.Participants {
			ops = append(ops, zkrecipes.CreateOp(r.vote(name), nil), zkrecipes.CreateOp(r.notice(name), nil, zkrecipes.WithParents()))
		}
		commit, err := r.conn.Write(ctx, zkrecipes.Txn{Ops: ops, Session: session})
		switch {
		case err != nil:
			return nil, err
		case commit.Results[0].Node == nil:
			return nil, zkrecipes.ErrUnknownOutcome // someone has deleted it already
		}
		return commit.Results[0].Node, nil
	})
}

// collectVotes returns nil once all have voted yes, or else why they never will.
func (r *record) collectVotes(ctx context.Context, node *zkrecipes.OwnedNode) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for pending := r.Participants; len(pending) > 0; {
		// All must vote, so it is enough to wait for one at a time.
		awaited := pending[0]
		queries := []zkrecipes.Query{zkrecipes.DataQuery(r.coordinator()).Watched(watcher), zkrecipes.DataQuery(r.vote(awaited)).Watched(watcher)}
		for _, name := range pending[1:min(len(pending), votesPerRead)] {
			queries = append(queries, zkrecipes.DataQuery(r.vote(name)))
		}
		nodes, err := r.read(ctx, queries...)
		if err != nil {
			return fmt.Errorf("no vote from %q: %w", awaited, err)
		}
		switch own := nodes[0]; {
		case len(own.Data) > 0:
			return errors.New(strings.TrimPrefix(string(own.Data), abortPrefix))
		case !exists(own) || node.Session().Context().Err() != nil:
			return errors.New(coordinatorGone)
		}
		pending, err = withoutYeses(pending, nodes[1:])
		if err != nil {
			return err
		}
		if len(pending) == 0 || pending[0] != awaited {
			continue
		}
		if err := watcher.Wait(ctx); err != nil {
			return fmt.Errorf("no vote from %q: %w", awaited, err)
		}
	}
	return nil
}

// withoutYeses takes the votes of the first names, and returns the names that have yet to vote.
func withoutYeses(names []string, votes []zkrecipes.Result) (pending []string, err error) {
	for i, vote := range votes {
		switch {
		case !exists(vote):
			return nil, fmt.Errorf("the vote of %q was deleted", names[i])
		case vote.Stat.Version < votedYes:
			pending = append(pending, names[i])
		case vote.Stat.Version > votedYes || string(vote.Data) != yesText:
			return nil, fmt.Errorf("the vote of %q was edited", names[i])
		}
	}
	return append(pending, names[len(votes):]...), nil
}

const coordinatorGone = "the coordinator is gone"

// giveUp aborts a transaction that was never asked to commit. Only its
// coordinator could do that, so the outcome is sure even if the write fails.
func (r *record) giveUp(ctx context.Context, reason error) error {
	_, _ = r.abort(ctx, reason.Error())
	return zkconn.Because(ErrAborted, "%w", reason)
}

func (r *record) commit(ctx context.Context, node *zkrecipes.OwnedNode) error {
	_, err := r.conn.Write(ctx, zkrecipes.Txn{Session: node.Session(), Ops: []zkrecipes.Op{
		zkrecipes.CreateOp(r.decision(), []byte(commitText)), remove(r.coordinator()),
	}})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, zkrecipes.ErrNodeExists) || errors.Is(err, zkrecipes.ErrNoNode):
		return r.giveUp(ctx, errors.New("a participant stopped waiting for the decision"))
	case !errors.Is(err, zkrecipes.ErrUnknownOutcome):
		return r.giveUp(ctx, err)
	}
	// Either this stops the commit for good, or it finds it.
	switch outcome, _ := r.abort(ctx, coordinatorGone); outcome {
	case Committed:
		return nil
	case Aborted:
		return zkconn.Because(ErrAborted, coordinatorGone)
	}
	return err
}

// Outcome reads the decision of any coordinator's transaction. It returns
// zkrecipes.ErrNoNode once every participant has acknowledged.
func (c *Coordinator) Outcome(ctx context.Context, id string) (Outcome, error) {
	r, err := c.store.lookUp(id)
	if err != nil {
		return Undecided, err
	}
	nodes, err := r.read(ctx, zkrecipes.DataQuery(r.decision()), zkrecipes.StatQuery(r.dir))
	if err != nil {
		return Undecided, err
	}
	if !exists(nodes[0]) {
		return Undecided, nodes[1].Err
	}
	return r.outcomeOf(nodes[0])
}

// Wait returns once every participant has carried out the transaction's decision.
func (c *Coordinator) Wait(ctx context.Context, id string) error {
	r, err := c.store.lookUp(id)
	if err != nil {
		return err
	}
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for {
		nodes, err := r.read(ctx, zkrecipes.DataQuery(r.dir).Watched(watcher))
		if err != nil || !exists(nodes[0]) {
			return err
		}
		if err := watcher.Wait(ctx); err != nil {
			return zkconn.Named("wait", r.dir, err)
		}
	}
}
