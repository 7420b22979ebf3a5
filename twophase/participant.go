package twophase

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/election"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// maxConcurrent is how many calls of Prepare run at once, and how many of Commit and Abort.
var maxConcurrent = 1024

// lateAbortLimit is how long a process that has lost its name tries to undo a Prepare.
const lateAbortLimit = 10 * time.Second

// Transaction is what a coordinator proposed.
type Transaction struct {
	// ID is the same for all participants, and is what [Coordinator.Run] returns.
	ID string
	// Payload is what the coordinator gave to Run.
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

// NewParticipant returns the participant with the name at path. It does no I/O.
func NewParticipant(conn zkrecipes.Conn, path, name string, handlers Handlers) *Participant {
	return &Participant{store: store{conn, path}, name: name, handlers: handlers}
}

// Run finishes the transactions that an earlier run left and serves new ones,
// across sessions, until ctx ends or an error that waiting cannot cure. It
// returns why it stopped, after all handlers have returned.
//
// Of the processes that run one name, one serves and the others stand by. If its
// session is in danger, its handlers' contexts end before the next one begins.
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
	servers := election.New(p.store.conn, p.store.servers(p.name))
	// A guard can be refused before the election has heard of the loss.
	err := retry.Do(ctx, retry.Lost, func() error { return servers.Run(ctx, p.name, p.serveTerm) })
	if ctx.Err() != nil {
		return zkconn.Ended(ctx)
	}
	return err
}

func (p *Participant) serveTerm(ctx context.Context, term election.Term) error {
	active := &activeParticipant{
		Participant: p, guard: term.Guard(),
		preparing: make(chan struct{}, maxConcurrent), finishing: make(chan struct{}, maxConcurrent),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return active.dispatch(ctx, group) })
	return group.Wait()
}
