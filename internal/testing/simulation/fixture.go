package simulation

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// thinkTime is the longest pause between an actor's calls. It sets what a run costs.
const thinkTime = 700 * time.Millisecond

// fixture is one workload's part of the world.
type fixture struct {
	*world
	name    string
	path    string
	random  *random // for the preparation and the operator
	script  script
	actors  []*actor
	exposed []*client // the workload's own clients that faults strike
	started chan struct{}
	running atomic.Int32
	serial  atomic.Int64
	spoiled bool     // its node holds the operator's text
	notes   []string // nodes that the operator has put among the recipe's
}

// actor is one caller. It is a zkrecipes.Conn.
type actor struct {
	*client
	*random
}

func newFixture(w *world, name string) *fixture {
	return &fixture{world: w, name: name, path: "/" + name, random: newRandom(w.seed, name), started: make(chan struct{})}
}

// newActors returns n new actors. The third and fourth share a client with each other
// and with other workloads. The rest have one each.
func (s *fixture) newActors(n int) []*actor {
	shared := pick(s.random, s.shared...)
	var actors []*actor
	for i := range n {
		if i == 2 || i == 3 {
			actors = append(actors, s.actorOn(shared))
			continue
		}
		a := s.faultFreeActor()
		s.exposed = append(s.exposed, a.client)
		actors = append(actors, a)
	}
	return actors
}

// faultFreeActor returns an actor whose link has no faults but the server's.
func (s *fixture) faultFreeActor() *actor {
	return s.actorOn(s.connect(fmt.Sprintf("%s-%d", s.name, len(s.actors)), s.random))
}

func (s *fixture) actorOn(c *client) *actor {
	a := &actor{c, newRandom(s.seed, fmt.Sprint(s.name, len(s.actors)))}
	s.actors = append(s.actors, a)
	return a
}

func (s *fixture) spawn(group *sync.WaitGroup, f func()) {
	s.running.Add(1)
	group.Go(func() {
		defer s.running.Add(-1)
		<-s.started
		f()
	})
}

// loop repeats step during the storm. Some steps get so little time that they are cancelled.
func (s *fixture) loop(a *actor, step func(ctx context.Context)) {
	s.spawn(&s.loops, func() {
		for sleep(s.storm, a.upTo(thinkTime)) {
			limit := pick(a.random, 100*time.Millisecond, time.Second, 2*sessionTimeout, 4*sessionTimeout)
			ctx, cancel := context.WithTimeout(s.life, a.upTo(limit))
			step(ctx)
			cancel()
		}
	})
}

// serve calls run again whenever it returns, until the calm is over. During the
// storm, run is now and then cancelled, as in a deploy.
func (s *fixture) serve(a *actor, run func(ctx context.Context)) {
	s.spawn(&s.services, func() {
		for sleep(s.life, a.upTo(thinkTime/4)) {
			ctx, cancel := context.WithCancel(s.life)
			deploy := time.AfterFunc(a.upTo(2*stormLength), func() {
				if s.storm.Err() == nil {
					cancel()
				}
			})
			run(ctx)
			deploy.Stop()
			cancel()
		}
	})
}

func (s *fixture) settle() {
	if s.script.settle == nil {
		return
	}
	s.spawn(&s.loops, func() {
		ctx, cancel := context.WithTimeout(s.life, stuckAfter)
		defer cancel()
		s.script.settle(ctx)
	})
}

func (s *fixture) check() {
	if s.script.check != nil {
		s.script.check()
	}
	s.checkNotes()
}

// eventually waits until try succeeds. Even in the calm a call may fail at first,
// as its client may have yet to hear that its session has ended.
func (s *fixture) eventually(ctx context.Context, what string, try func() error) {
	pause := 50 * time.Millisecond
	for err := try(); err != nil; err = try() {
		if !sleep(ctx, pause) {
			s.fail(Finishes, "%s: %v", what, err)
			return
		}
		pause = min(2*pause, sessionTimeout)
	}
}

// must is for the preparation, when nothing can go wrong.
func (s *fixture) must(err error) {
	if err != nil {
		s.t.Fatalf("prepare %s: %v", s.name, err)
	}
}

func (s *fixture) fail(rule Rule, format string, args ...any) {
	s.violate(rule, s.name, format, args...)
}

func (s *fixture) did(what string) { s.count(s.name + " " + what) }

// newID returns a text that the workload has not used yet.
func (s *fixture) newID() string { return fmt.Sprint("#", s.serial.Add(1)) }

// list collects records from many goroutines.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.items[:len(l.items):len(l.items)]
}
