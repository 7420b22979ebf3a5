package twophase_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/twophase"
)

func isUnknown(err error) bool { return errors.Is(err, zkrecipes.ErrUnknownOutcome) }

// nth matches the request with that number, from 1, among those that count.
func nth(n int64, counts faults.Match) faults.Match {
	var seen atomic.Int64
	return func(r faults.Request) bool { return counts(r) && seen.Add(1) == n }
}

type fault struct {
	name          string
	applied       bool // the server handles the request first
	expires, dies bool
}

// Each fault strikes the coordinator or a participant at its first request, then
// at its second, and so on until a transaction ends before the fault is due.
func TestAFaultAtEveryStep(t *testing.T) {
	var sweeps sync.WaitGroup // they mostly wait, so all run at once
	defer sweeps.Wait()
	for _, victim := range []string{"coordinator", "participant"} {
		for _, vote := range []string{"yes", "no"} {
			for _, f := range []fault{
				{name: "reply lost", applied: true},
				{name: "reply lost and session expired", applied: true, expires: true},
				{name: "killed before", expires: true, dies: true},
				{name: "killed after", applied: true, expires: true, dies: true},
			} {
				test := func(t *testing.T) {
					env := zktest.New(t)
					s := &scene{t: t, env: env, healthy: env.DirectClient(), a: newResource(t, "a"), b: newResource(t, "b"), fault: f}
					s.coordinatorSuffers = victim == "coordinator"
					defer s.closing.Wait()
					wantWrites := int64(2)
					if vote == "no" {
						s.b.prepare = s.refuseLast
					}
					if !s.coordinatorSuffers {
						s.a.finish, wantWrites = s.finishLast, 5
					}
					s.b.serve(s.healthy)
					// The number of reads varies, so counting all requests could step over a write.
					writes, requests := s.sweep("write", faults.AnyWrite()), s.sweep("request", faults.AnyRequest())
					t.Logf("%d writes, %d requests", writes, requests)
					require.GreaterOrEqual(t, writes, wantWrites)
					require.Greater(t, requests, writes)
				}
				sweeps.Go(func() { t.Run(fmt.Sprintf("%s/%s/other votes %s", victim, f.name, vote), test) })
			}
		}
	}
}

type scene struct {
	t       *testing.T
	env     *zktest.Env
	healthy zkrecipes.Conn
	a, b    *resource
	fault   fault

	coordinatorSuffers bool
	closing            sync.WaitGroup // a client that is cut off takes a second to close
}

// refuseLast waits for the other's vote, or the abort would cut its steps short.
func (s *scene) refuseLast(ctx context.Context, tx twophase.Transaction) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for {
		votes, err := s.healthy.Read(ctx, zkrecipes.DataQuery(path+"/transactions/"+tx.ID+"/vote-a").Watched(watcher))
		if err != nil || string(votes[0].Data) == "yes" || watcher.Wait(ctx) != nil {
			return errors.New("no")
		}
	}
}

// finishLast leaves it to the victim to delete the transaction, which is one more step.
func (s *scene) finishLast() error {
	if len(s.env.Children(path+"/participants/b")) > 0 {
		return errors.New("not yet")
	}
	return nil
}

// sweep returns how many steps the fault struck.
func (s *scene) sweep(name string, counts faults.Match) (steps int64) {
	for s.play(fmt.Sprint(name, " ", steps+1), nth(steps+1, counts)) {
		steps++
	}
	return steps
}

// mortal does not wait to hear that its name is released once it is dead.
type mortal struct {
	zkrecipes.Conn
	dead atomic.Bool
}

func (m *mortal) Release(ctx context.Context, node *zkrecipes.OwnedNode) error {
	if m.dead.Load() {
		return zkrecipes.ErrClosed
	}
	return m.Conn.Release(ctx, node)
}

// play runs one transaction and reports whether the fault struck.
func (s *scene) play(payload string, step faults.Match) (struck bool) {
	t, victim := s.t, s.env.Client()
	kill := func() { s.closing.Go(func() { _ = victim.Close() }) }
	defer kill()
	arm := victim.CutBefore
	if s.fault.applied {
		arm = victim.LoseReply
	}
	victim.RefuseNew()
	var due atomic.Bool // the last write's effect can show before its reply is lost
	strike := arm(func(r faults.Request) bool { return step(r) && due.CompareAndSwap(false, true) })

	process := &mortal{Conn: victim}
	coordinator, participant := s.healthy, zkrecipes.Conn(process)
	if s.coordinatorSuffers {
		coordinator, participant = participant, coordinator
	}
	ctx, cancel := context.WithCancel(zktest.Context(t))
	defer cancel()
	stop := s.a.serve(participant)
	defer func() { stop() }()
	verdicts := propose(ctx, coordinator, payload)

	var verdict error
	decided := false
	zktest.Eventually(t, func() bool {
		select {
		case <-strike:
			struck, strike = true, nil
			if s.fault.expires {
				victim.Expire()
			}
			switch {
			case !s.fault.dies:
				victim.Heal()
			case s.coordinatorSuffers:
				kill()
			default:
				process.dead.Store(true)
				stop()
				stop = s.a.serve(s.healthy)
			}
		case verdict = <-verdicts:
			decided, verdicts = true, nil
		default:
		}
		return decided && leftovers(s.env) == "" && struck == due.Load()
	}, "the end of ", payload)
	victim.Disarm()
	victim.Heal()

	committed := requireAgreement(t, payload, verdict, s.a, s.b)
	if !struck || !s.fault.expires {
		require.Equal(t, s.b.prepare == nil, committed, "%s: %v", payload, verdict)
		require.False(t, isUnknown(verdict))
	}
	return struck
}

func TestAllAgreeUnderChaos(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	a, b, clients := newResource(t, "a"), newResource(t, "b"), []*zktest.Client{env.Client(), env.Client(), env.Client()}
	a.serve(clients[0])
	b.serve(clients[1])
	stop := zktest.Chaos{Seed: 3, Every: 5 * time.Millisecond}.Start(t, clients...)
	verdicts := make([]error, 40)
	for i := range verdicts {
		verdicts[i] = zktest.Receive(t, propose(ctx, clients[2], fmt.Sprint(i)))
	}
	injected := stop()
	awaitTidy(t, env)
	commits := 0
	for i, verdict := range verdicts {
		if requireAgreement(t, fmt.Sprint(i), verdict, a, b) {
			commits++
		}
	}
	t.Logf("%d commits, %+v", commits, injected)
	require.Positive(t, commits)
}
