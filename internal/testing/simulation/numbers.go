package simulation

import (
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/counter"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/lock"
)

// counterWorkload keeps a counter on the directory of its own lock.
func counterWorkload(s *fixture) script {
	var sums list[int64]
	var doubts atomic.Int64
	add := func(ctx context.Context, a *actor) error {
		sum, err := counter.New(a, s.path).Add(ctx, 1)
		if err == nil {
			sums.add(sum)
			s.did("add")
		} else if errors.Is(err, zkrecipes.ErrUnknownOutcome) {
			doubts.Add(1)
		}
		return err
	}
	for _, a := range s.newActors(4) {
		s.loop(a, func(ctx context.Context) {
			// The lock comes first, so that the node is born as its directory.
			if len(sums.all()) > 0 && !a.oneIn(4) {
				_ = add(ctx, a)
				return
			}
			_ = lock.New(a, s.path).Do(ctx, func(ctx context.Context, _ *lock.Hold) error { return add(ctx, a) })
		})
	}
	stored := func() int64 {
		if found, _ := s.operator.get(s.path); len(found.data) == 8 {
			return int64(binary.BigEndian.Uint64([]byte(found.data)))
		}
		return 0
	}
	spoil := func() {
		if stored() > 0 {
			s.spoil("db1:5432")
		}
	}
	var raised int64
	raise := func() {
		const step = 1000
		if stored() > 0 && !s.spoiled {
			raised += step
			s.recreate(func() string { return string(binary.BigEndian.AppendUint64(nil, uint64(stored()+step))) })
		}
	}
	return script{
		edits: []func(){s.deleteEphemeral, s.deleteEphemeral, spoil, spoil, raise},
		settle: func(ctx context.Context) {
			for _, a := range s.actors {
				s.eventually(ctx, "add", func() error { return add(ctx, a) })
			}
		},
		check: func() {
			checkDistinct(s, Intact, sums.all())
			total := stored() - raised
			if adds := int64(len(sums.all())); total < adds || total > adds+doubts.Load() {
				s.fail(Intact, "the counter is %d after %d adds and %d in doubt", total, adds, doubts.Load())
			}
		},
	}
}

func checkDistinct(s *fixture, rule Rule, numbers []int64) {
	seen := map[int64]bool{}
	for _, n := range numbers {
		if seen[n] {
			s.fail(rule, "%d was returned twice", n)
		}
		seen[n] = true
	}
}

// series checks that ids never repeat, and that those of one generator increase.
type series struct {
	*fixture
	ids list[int64]
}

func (s *series) drawer(next func(context.Context) (int64, error)) func(context.Context) error {
	var last int64
	return func(ctx context.Context) error {
		id, err := next(ctx)
		if err != nil {
			return err
		}
		if id <= last {
			s.fail(Order, "the id %d follows %d", id, last)
		}
		last = id
		s.ids.add(id)
		s.did("id")
		return nil
	}
}

func (s *series) check() { checkDistinct(s.fixture, Exclusion, s.ids.all()) }

// idWorkload uses one kind of generator, by the seed. The operator leaves the
// series' node alone: without it, nothing remembers which ids were given.
func idWorkload(s *fixture) script {
	blocks := func(conn zkrecipes.Conn, path string) *idgen.Generator {
		return idgen.New(conn, path, idgen.WithBlockSize(2))
	}
	open := pick(s.random, blocks, idgen.NewVersioned, idgen.NewSequential)
	ids := &series{fixture: s}
	var draws []func(context.Context) error
	for _, a := range s.newActors(3) {
		draw := ids.drawer(open(a, s.path).Next)
		draws = append(draws, draw)
		s.loop(a, func(ctx context.Context) { _ = draw(ctx) })
	}
	s.sharePathWithLock(s.actors[2])
	return script{
		edits: []func(){s.deleteEphemeral},
		settle: func(ctx context.Context) {
			for _, draw := range draws {
				s.eventually(ctx, "draw", func() error { return draw(ctx) })
			}
		},
		check: ids.check,
	}
}

// snowflakeWorkload draws at the same instants everywhere, as only such ids could be equal.
func snowflakeWorkload(s *fixture) script {
	const beat = 100 * time.Millisecond
	ids := &series{fixture: s}
	session := func(ctx context.Context, a *actor, draws int) error {
		generator, err := idgen.OpenSnowflake(ctx, a, s.path)
		if err != nil {
			return err
		}
		defer generator.Close()
		draw := ids.drawer(generator.Next)
		for range draws {
			time.Sleep(beat - s.now()%beat)
			if err := draw(ctx); err != nil {
				return err
			}
		}
		return nil
	}
	for _, a := range s.newActors(3) {
		s.loop(a, func(ctx context.Context) { _ = session(ctx, a, a.below(15)) })
	}
	return script{
		edits: []func(){s.deleteEphemeral},
		settle: func(ctx context.Context) {
			s.eventually(ctx, "draw", func() error { return session(ctx, s.actors[0], 1) })
		},
		check: ids.check,
	}
}
