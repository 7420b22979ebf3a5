package holdtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

// Fence is what a recipe gives the function that it runs under a hold.
type Fence interface {
	Token() int64
	Guard() zkrecipes.Op
}

// Runner is a recipe that has no Acquire, and calls a function under a hold.
type Runner struct {
	// Dir is where its contenders stand.
	Dir string
	// DataWatches and ChildWatches are those that a holder has besides that on its node.
	DataWatches, ChildWatches int
	// Run contends, and calls work when granted. Work ends ctx before it returns.
	Run func(ctx context.Context, conn zkrecipes.Conn, work func(context.Context, Fence) error) error
}

// runnerCases leaves out what needs TryAcquire or Do's result.
var runnerCases = []string{
	"grants follow the order of joining, within and across sessions",
	"a waiter whose session ended is not granted in its old place",
	"a waiter whose node was deleted joins again",
	"a reconnect grants nothing and keeps the place",
	"a hand-over waits for the releaser's guarded write",
	"holds never overlap under faults",
	"a holder that is cut off knows before the next is granted",
	"an expired holder is told and fenced",
	"a holder whose node is deleted is told and fenced",
	"a holder and its waiter find out about a delete that an ACL hid",
	"a change to the holder's data is no loss",
	"a holder that is asked to let go can still flush",
	"a guard is refused after release, though its node still stands",
	"closing the client ends holds and waits",
	"a create whose reply is lost leaves one node",
	"a cancelled wait leaves no node",
	"a create that outlives its caller is undone",
	"a release during an outage completes later",
	"a persistent node with a contender's name is an error that names it",
	"attempts that fail after their create do not pile up",
}

// RunRunner runs the cases that apply to a runner.
func RunRunner(t *testing.T, runner Runner) {
	recipe := Recipe{New: func(conn zkrecipes.Conn) Locker { return runnerLocker{runner, moved{conn, runner.Dir}} }}
	groups := []map[string]func(*Scene){orderCases, lossCases, cleanUpCases}
	for _, name := range runnerCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			group := slices.IndexFunc(groups, func(cases map[string]func(*Scene)) bool { return cases[name] != nil })
			require.GreaterOrEqual(t, group, 0, "there is no such case")
			scene := NewScene(t, zktest.New(t), recipe)
			scene.OtherWatches = runner.DataWatches
			if !scene.Real() { // whose count leaves them out
				scene.OtherWatches += runner.ChildWatches
			}
			groups[group][name](scene)
		})
	}
}

// runnerLocker makes one call of Run for each hold.
type runnerLocker struct {
	Runner
	conn zkrecipes.Conn
}

func (l runnerLocker) Acquire(ctx context.Context) (*lock.Hold, error) {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	granted, done := make(chan *lock.Hold), make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = l.Run(running, l.conn, func(held context.Context, fence Fence) error {
			select {
			case granted <- lock.NewHold(runGrant{Fence: fence, dir: l.Dir, held: held, stop: stop, done: done}):
			case <-held.Done():
			}
			<-held.Done()
			stop()
			return held.Err()
		})
	}()
	defer context.AfterFunc(ctx, stop)()
	select {
	case hold := <-granted:
		return hold, nil
	case <-done:
		stop()
		return nil, err
	}
}

func (l runnerLocker) TryAcquire(ctx context.Context) (*lock.Hold, error) { return l.Acquire(ctx) }

func (l runnerLocker) Do(ctx context.Context, work func(context.Context, *lock.Hold) error) (err error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	ran := false
	stopped := l.Run(running, l.conn, func(held context.Context, fence Fence) error {
		ran, err = true, work(held, lock.NewHold(runGrant{Fence: fence, dir: l.Dir, held: held}))
		if err != nil {
			err = errors.Join(err, context.Cause(held)) // as a lock's Do says why
		}
		stop()
		return context.Canceled
	})
	if !ran {
		return stopped
	}
	return err
}

type runGrant struct {
	Fence
	dir  string
	held context.Context
	stop context.CancelFunc
	done <-chan struct{}
}

func (g runGrant) Context() context.Context { return g.held }

func (g runGrant) Guard() zkrecipes.Op {
	guard := g.Fence.Guard()
	guard.Path = strings.Replace(guard.Path, g.dir, Path, 1)
	return guard
}

// Release always waits for the recipe to give the node up, as a lock's does.
func (g runGrant) Release(ctx context.Context) error {
	g.stop()
	node, watcher := g.Guard().Node, zkrecipes.NewWatcher()
	defer watcher.Close()
	node.Notify(watcher)
	select {
	case <-watcher.Ready():
	case <-g.done:
	}
	select {
	case <-node.Gone():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// moved puts a recipe's directory at [Path], where the cases look for it.
type moved struct {
	zkrecipes.Conn
	dir string
}

func (m moved) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	return m.Conn.Read(ctx, m.queries(queries)...)
}

func (m moved) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	txn.Ops, txn.Then = slices.Clone(txn.Ops), m.queries(txn.Then)
	for i := range txn.Ops {
		txn.Ops[i].Path = strings.Replace(txn.Ops[i].Path, m.dir, Path, 1)
	}
	commit, err := m.Conn.Write(ctx, txn)
	for i := range commit.Results {
		commit.Results[i].Path = strings.Replace(commit.Results[i].Path, Path, m.dir, 1)
	}
	return commit, err
}

func (m moved) queries(queries []zkrecipes.Query) []zkrecipes.Query {
	queries = slices.Clone(queries)
	for i := range queries {
		queries[i].Path = strings.Replace(queries[i].Path, m.dir, Path, 1)
	}
	return queries
}
