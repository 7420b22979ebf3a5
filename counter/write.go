package counter

import (
	"context"
	"errors"
	"iter"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cas"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// writesPerRead is how many writes in a row may build on one read. The pause of
// a read is when a client that knows no line, such as Curator, can get in.
const writesPerRead = 4

// queueKey has the connection, since behind two wrappers of one session a path can name two nodes.
type queueKey struct {
	conn zkrecipes.Conn
	path string
}

// A change is one call of Add or CompareAndSet. It returns the value to follow the present one.
type change func(present int64) (int64, error)

type (
	queue = batch.Queue[change, int64]
	round = batch.Round[change, int64]
)

// submit lets the calls of one session share a read and a write, instead of racing for the version.
func (c *Counter) submit(ctx context.Context, apply change) (int64, error) {
	if c.conn == nil {
		return 0, args.ErrNilConn
	}
	session, err := c.conn.Session(ctx)
	if err != nil {
		return 0, err
	}
	q, release := zkconn.Share[queue](session, c.key)
	defer release()
	return q.Submit(ctx, apply, func(rounds iter.Seq[*round]) {
		// Without a share of our own, a lone caller would come back to a new queue.
		_, release := zkconn.Share[queue](session, c.key)
		defer release()
		a := applier{Counter: c, writer: cas.Writer{Conn: c.conn, Path: c.path}}
		a.serve(context.WithoutCancel(ctx), rounds)
	})
}

// applier applies the changes of one queue.
type applier struct {
	*Counter
	writer cas.Writer
	found  reading
	writes int // since the last read
}

func (a *applier) serve(ctx context.Context, rounds iter.Seq[*round]) {
	defer a.writer.Leave(ctx)
	for r := range rounds {
		if err := a.attempt(r); err != nil && !errors.Is(err, cas.ErrOvertaken) {
			r.Fail(err)
			a.writer.Leave(ctx)
		}
	}
}

// attempt works out each change's result, writes the last value and answers the calls.
func (a *applier) attempt(r *round) error {
	if err := a.refresh(r.Context()); err != nil {
		return err
	}
	// Callers gather during the read, so they are taken after it.
	calls := r.Take(nil)
	values, refusals := make([]int64, len(calls)), make([]error, len(calls))
	value, accepted := a.found.value, false
	for i, call := range calls {
		values[i], refusals[i] = call.In(value)
		if refusals[i] == nil && isText(encode(values[i])) {
			values[i], refusals[i] = 0, zkconn.Because(ErrOverflow, "the bytes of %d would be taken for text", values[i])
		}
		if refusals[i] == nil {
			value, accepted = values[i], true
		}
	}
	var err error
	if accepted {
		err = a.write(r.Context(), value)
	} else {
		err = a.confirm(r.Context())
	}
	if err != nil {
		return err
	}
	for i, call := range calls {
		r.Answer(call, values[i], refusals[i])
	}
	return nil
}

func (a *applier) refresh(ctx context.Context) error {
	if a.writer.Current() && (a.writes < writesPerRead || a.writer.HasTurn()) {
		return nil
	}
	results, err := a.writer.Read(ctx, zkrecipes.DataQuery(a.path))
	if err != nil {
		return err
	}
	a.writes = 0
	a.found, err = readingOf(results[0])
	if err != nil || !a.found.exists {
		return err
	}
	return a.writer.Keep(ctx, &a.keeper, a.found.stat)
}

// confirm is for refusals that no write vouches for: the server may lag behind its leader.
func (a *applier) confirm(ctx context.Context) error {
	latest, err := a.latest(ctx)
	if err == nil && latest.value != a.found.value {
		return a.writer.Overtaken()
	}
	a.writer.Leave(ctx)
	return err
}

func (a *applier) write(ctx context.Context, value int64) error {
	ops, version := zkrecipes.SwapOps(a.path, encode(value), a.found.stat.Version), a.found.stat.Version+1
	if !a.found.exists {
		ops, version = []zkrecipes.Op{zkrecipes.CreateOp(a.path, encode(value), zkrecipes.WithParents())}, 0
	}
	_, err := a.writer.Swap(ctx, ops, len(ops))
	a.found = reading{value: value, stat: zkrecipes.Stat{Version: version}, exists: true}
	a.writes++
	return err
}
