package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/barrier"
)

// visit is one member's way through a round.
type visit struct {
	member           *actor
	arrived, entered time.Duration // Enter was called, and returned
	finished, left   time.Duration // Leave was called, and returned
	heard            bool          // of a loss, before Leave
	err              error
}

func doubleBarrierWorkload(s *fixture) script {
	const size = 3
	var visits list[visit]
	pass := func(ctx context.Context, a *actor, member *barrier.Double) error {
		v := visit{member: a, arrived: s.now()}
		if err := member.Enter(ctx); err != nil {
			return err
		}
		v.entered = s.now()
		time.Sleep(a.upTo(2 * dwellTime))
		v.finished, v.heard = s.now(), errors.Is(context.Cause(member.Context()), zkrecipes.ErrLost)
		leaving, cancel := context.WithTimeout(s.life, stuckAfter)
		defer cancel()
		v.err = member.Leave(leaving)
		v.left = s.now()
		if leaving.Err() != nil {
			s.fail(Finishes, "%s cannot leave: %v", a.name, v.err)
		}
		visits.add(v)
		return v.err
	}
	for _, a := range s.newActors(size) {
		member := barrier.NewDouble(a, s.path, size)
		s.loop(a, func(context.Context) {
			ctx, cancel := context.WithTimeout(s.storm, a.upTo(2*sessionTimeout))
			defer cancel()
			_ = pass(ctx, a, member)
		})
	}
	return script{
		edits: []func(){s.deleteEphemeral, s.deleteEphemeral, s.leaveNote, s.purge},
		settle: func(ctx context.Context) {
			s.eventually(ctx, "pass a round", func() error {
				attempt, cancel := context.WithTimeout(ctx, 2*sessionTimeout)
				defer cancel()
				var round errgroup.Group
				for _, a := range s.actors {
					round.Go(func() error { return pass(attempt, a, barrier.NewDouble(a, s.path, size)) })
				}
				return round.Wait()
			})
		},
		check: func() { checkVisits(s, visits.all()) },
	}
}

// checkVisits checks that a Leave that returned nil had each other actor in its round, and finished.
func checkVisits(s *fixture, visits []visit) {
	for _, v := range visits {
		if v.err != nil {
			s.did("loss")
			continue
		}
		s.did("visit")
		for _, a := range s.actors {
			together := func(other visit) bool {
				return other.member == a && !other.heard && other.arrived <= v.entered && v.arrived <= other.finished && other.finished <= v.left
			}
			if !slices.ContainsFunc(visits, together) {
				s.fail(Reported, "%s was inside from %v and left at %v with no error, but %s did not finish", v.member.name, v.entered, v.left, a.name)
			}
		}
	}
}

type interval struct{ from, to time.Duration }

func gateWorkload(s *fixture) script {
	var closed, waits list[interval]
	actors := s.newActors(3)
	keeper := actors[0]
	gate := barrier.New(keeper, s.path)
	s.loop(keeper, func(ctx context.Context) {
		if gate.Set(ctx) == nil {
			from := s.now()
			time.Sleep(keeper.upTo(2 * thinkTime))
			closed.add(interval{from, s.now()})
		}
		_ = gate.Remove(ctx)
	})
	for _, a := range actors[1:] {
		s.loop(a, func(ctx context.Context) {
			from := s.now()
			if barrier.New(a, s.path).Wait(ctx) == nil {
				waits.add(interval{from, s.now()})
			}
		})
	}
	return script{
		edits: []func(){func() { s.spoil("closed for repairs") }},
		settle: func(ctx context.Context) {
			s.eventually(ctx, "open", func() error { return gate.Remove(ctx) })
			s.eventually(ctx, "pass", func() error { return barrier.New(actors[1], s.path).Wait(ctx) })
		},
		check: func() {
			for _, wait := range waits.all() {
				s.did("pass")
				if slices.ContainsFunc(closed.all(), func(c interval) bool { return c.from < wait.from && wait.to < c.to }) {
					s.fail(Exclusion, "a wait from %v to %v passed a closed gate", wait.from, wait.to)
				}
			}
		},
	}
}
