package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes/twophase"
)

// branch is what the handlers of one name did for one transaction.
type branch struct{ prepares, votes, commits, aborts int }

type twoPhaseWorkload struct {
	*fixture
	runs writes

	mu       sync.Mutex
	branches map[[2]string]branch // by payload and name
}

var participants = []string{"bank", "shop"}

// startTwoPhase runs one of the names in two processes.
func startTwoPhase(s *fixture) script {
	p := &twoPhaseWorkload{fixture: s, branches: map[[2]string]branch{}}
	actors := s.newActors(4)
	for i, a := range actors[:3] {
		name := participants[i%len(participants)]
		participant := twophase.NewParticipant(a, s.path, name, p.handlers(a, name))
		s.serve(a, func(ctx context.Context) { _ = participant.Run(ctx) })
	}
	a := s.actorOn(pick(s.random, actors[1], actors[3]).client)
	coordinator := twophase.NewCoordinator(a, s.path, twophase.WithTimeout(2*sessionTimeout))
	run := func(ctx context.Context) error {
		payload := s.newID()
		_, err := coordinator.Run(ctx, []byte(payload), participants...)
		p.runs.told(err, payload)
		return err
	}
	s.loop(a, func(ctx context.Context) { _ = run(ctx) })
	return script{
		edits: []func(){s.deleteEphemeral, s.deleteEphemeral, s.leaveNote},
		settle: func(ctx context.Context) {
			s.eventually(ctx, "commit", func() error { return run(ctx) })
			s.eventually(ctx, "finish every transaction", func() error {
				open, _ := s.operator.get(s.path + "/transactions")
				return errors.Join(same(open.stat.NumChildren, 0), p.unfinished())
			})
		},
		check: p.check,
	}
}

func (p *twoPhaseWorkload) handlers(a *actor, name string) twophase.Handlers {
	note := func(t twophase.Transaction, change func(*branch)) {
		p.mu.Lock()
		defer p.mu.Unlock()
		key := [2]string{string(t.Payload), name}
		b := p.branches[key]
		change(&b)
		p.branches[key] = b
	}
	return twophase.Handlers{
		Prepare: func(_ context.Context, t twophase.Transaction) error {
			note(t, func(b *branch) { b.prepares++ })
			time.Sleep(a.upTo(dwellTime / 2))
			if p.storm.Err() == nil && a.oneIn(8) {
				return errors.New("out of stock")
			}
			note(t, func(b *branch) { b.votes++ })
			return nil
		},
		Commit: func(_ context.Context, t twophase.Transaction) error {
			note(t, func(b *branch) { b.commits++ })
			return nil
		},
		Abort: func(_ context.Context, t twophase.Transaction) error {
			note(t, func(b *branch) { b.aborts++ })
			return nil
		},
	}
}

func (p *twoPhaseWorkload) unfinished() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, b := range p.branches {
		if b.commits+b.aborts == 0 {
			return fmt.Errorf("%v is prepared, and nothing followed", key)
		}
	}
	return nil
}

func (p *twoPhaseWorkload) check() {
	var committed []string
	for key, b := range p.branches {
		if b.prepares > 1 {
			p.fail(Intact, "%v was prepared %d times", key, b.prepares)
		}
		if b.commits > 0 && !slices.Contains(committed, key[0]) {
			committed = append(committed, key[0])
		}
	}
	for _, payload := range committed {
		for _, name := range participants {
			if b := p.branches[[2]string{payload, name}]; b.votes == 0 || b.commits == 0 || b.aborts > 0 {
				p.fail(Intact, "%s was committed, but %s has %+v", payload, name, b)
			}
		}
	}
	p.runs.verify(p.fixture, committed)
}
