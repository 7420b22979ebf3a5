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
		s := server{Counter: c, writer: cas.Writer{Conn: c.conn, Path: c.path}}
		s.serve(context.WithoutCancel(ctx), rounds)
	})
}

// server applies the changes of one queue.
type server struct {
	*Counter
	writer cas.Writer
	found  reading
	writes int // since the last read
}

func (s *server) serve(ctx context.Context, rounds iter.Seq[*round]) {
	defer s.writer.Leave(ctx)
	for r := range rounds {
		if err := s.attempt(r); err != nil && !errors.Is(err, cas.ErrOvertaken) {
			r.Fail(err)
			s.writer.Leave(ctx)
		}
	}
}

// attempt works out each change's result, writes the last value and answers the calls.
func (s *server) attempt(r *round) error {
	if err := s.refresh(r.Context()); err != nil {
		return err
	}
	// Callers gather during the read, so they are taken after it.
	calls := r.Take(nil)
	values, refusals := make([]int64, len(calls)), make([]error, len(calls))
	value, accepted := s.found.value, false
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
		err = s.write(r.Context(), value)
	} else {
		err = s.confirm(r.Context())
	}
	if err != nil {
		return err
	}
	for i, call := range calls {
		r.Answer(call, values[i], refusals[i])
	}
	return nil
}

func (s *server) refresh(ctx context.Context) error {
	if s.writer.Current() && (s.writes < writesPerRead || s.writer.HasTurn()) {
		return nil
	}
	results, err := s.writer.Read(ctx, zkrecipes.DataQuery(s.path))
	if err != nil {
		return err
	}
	s.writes = 0
	s.found, err = readingOf(results[0])
	if err != nil || !s.found.exists {
		return err
	}
	return s.writer.Keep(ctx, &s.keeper, s.found.stat)
}

// confirm is for refusals that no write vouches for: the server may lag behind its leader.
func (s *server) confirm(ctx context.Context) error {
	latest, err := s.latest(ctx)
	if err == nil && latest.value != s.found.value {
		return s.writer.Overtaken()
	}
	s.writer.Leave(ctx)
	return err
}

func (s *server) write(ctx context.Context, value int64) error {
	ops, version := zkrecipes.SwapOps(s.path, encode(value), s.found.stat.Version), s.found.stat.Version+1
	if !s.found.exists {
		ops, version = []zkrecipes.Op{zkrecipes.CreateOp(s.path, encode(value), zkrecipes.WithParents())}, 0
	}
	_, err := s.writer.Swap(ctx, ops, len(ops))
	s.found = reading{value: value, stat: zkrecipes.Stat{Version: version}, exists: true}
	s.writes++
	return err
}
