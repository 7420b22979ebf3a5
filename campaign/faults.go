package main

import (
	"context"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

const (
	timeout = history.SessionTimeout
	beat    = timeout / 20
)

// fault breaks something for a while. The stage then heals all links and starts
// the servers that are down.
type fault struct {
	name   string
	strike func(*blow, context.Context) error
}

func (f fault) String() string { return f.name }

var (
	cutFollower = fault{"cut-follower", (*blow).cutFollower}
	lostReplies = fault{"lost-replies", (*blow).loseReplies}
	expiry      = fault{"expiry", (*blow).expire}
	pause       = fault{"pause", (*blow).pause}

	allFaults = []fault{
		{"kill-leader", (*blow).killLeader},
		{"kill-follower", (*blow).killFollower},
		cutFollower,
		{"cut-leader", (*blow).cutLeader},
		{"cut-after-idle", (*blow).cutAfterIdle},
		{"one-way-servers", (*blow).blockOneWay},
		{"one-way-client", (*blow).dropOneWay},
		{"lagging-follower", (*blow).lagFollower},
		lostReplies,
		{"two-at-once", (*blow).loseRepliesMeanwhile},
		expiry,
		pause,
		{"rolling-restart", (*blow).restartInTurn},
		{"full-restart", (*blow).killAll},
	}
)

// blow is one occurrence of a fault.
type blow struct {
	*stage
	dice   *rand.Rand
	leader int
}

func (b *blow) wait(ctx context.Context, least, most time.Duration) {
	select {
	case <-time.After(least + time.Duration(b.dice.Int64N(int64(most-least)))):
	case <-ctx.Done():
	}
}

// outlastSession waits until sessions have expired and others have taken over.
func (b *blow) outlastSession(ctx context.Context) { b.wait(ctx, timeout*5/4, timeout*3/2) }

// outage is mostly longer than a session, and else of any shorter length.
func (b *blow) outage(ctx context.Context) {
	if b.dice.IntN(3) == 0 {
		b.wait(ctx, 0, timeout)
	} else {
		b.outlastSession(ctx)
	}
}

// servers counts any observer, which the faults treat as a follower.
func (b *blow) servers() int { return len(b.ensemble.Servers) }

func (b *blow) otherThan(server int) int {
	return (server + 1 + b.dice.IntN(b.servers()-1)) % b.servers()
}

func (b *blow) anyClient() *client { return b.clients[b.dice.IntN(len(b.clients))] }

// scatter moves some sessions to another server. Otherwise they would gather on
// the one that has been spared the longest.
func (b *blow) scatter() {
	for _, c := range b.clients {
		for _, r := range c.routes[:history.Idle] {
			if move, server := b.dice.IntN(3) == 0, r.server(); move && server >= 0 {
				r[server].Cut()
			}
		}
	}
}

func (b *blow) killLeader(ctx context.Context) error { return b.kill(ctx, b.leader) }

func (b *blow) killFollower(ctx context.Context) error { return b.kill(ctx, b.otherThan(b.leader)) }

func (b *blow) killAll(ctx context.Context) error {
	return b.kill(ctx, b.dice.Perm(b.servers())...)
}

func (b *blow) kill(ctx context.Context, servers ...int) error {
	for _, i := range servers {
		b.ensemble.Servers[i].Kill()
	}
	b.wait(ctx, 0, timeout/4)
	return nil
}

func (b *blow) restartInTurn(ctx context.Context) error {
	for _, i := range b.dice.Perm(b.servers()) {
		if err := b.ensemble.Servers[i].Restart(ctx); err != nil {
			return err
		}
	}
	return nil
}

// isolate cuts a server off from the others. Half the time they notice at
// once and it does not, so that a leader has a successor while it still serves.
func (b *blow) isolate(server int) {
	noticed := b.dice.IntN(2) == 0
	for other := range b.servers() {
		b.ensemble.Network.Block(server, other)
		b.ensemble.Network.Block(other, server)
		if noticed {
			b.ensemble.Network.Hangup(other, server)
		}
	}
}

// strand leaves a session with no server but one.
func strand(r route, server int) {
	for i, proxy := range r {
		if i != server {
			proxy.Blackhole()
		}
	}
}

// strandMost puts most of a server's sessions on its side of a cut.
func (b *blow) strandMost(server int) {
	for _, c := range b.clients {
		for _, r := range c.routes {
			if b.dice.IntN(4) > 0 && r.server() == server {
				strand(r, server)
			}
		}
	}
}

func (b *blow) cutFollower(ctx context.Context) error {
	b.cut(b.otherThan(b.leader))
	b.outage(ctx)
	return nil
}

func (b *blow) cutLeader(ctx context.Context) error {
	b.cut(b.leader)
	// A new leader starts every session's timeout afresh.
	b.wait(ctx, timeout/2, timeout*9/4)
	return nil
}

func (b *blow) cut(server int) {
	b.strandMost(server)
	b.isolate(server)
}

func (b *blow) cutAfterIdle(ctx context.Context) error {
	sleeper := b.anyClient()
	if err := sleeper.tell(ctx, history.FirstLock); err != nil {
		return err
	}
	if server := sleeper.routes[history.Idle].server(); server >= 0 {
		strand(sleeper.routes[history.Idle], server)
		b.isolate(server)
	}
	err := b.tellAll(ctx, history.Rival)
	b.outlastSession(ctx)
	return err
}

func (b *blow) blockOneWay(ctx context.Context) error {
	server, outbound := b.dice.IntN(b.servers()), b.dice.IntN(2) == 0
	b.strandMost(server)
	for other := range b.servers() {
		if outbound {
			b.ensemble.Network.Block(server, other)
		} else {
			b.ensemble.Network.Block(other, server)
		}
	}
	b.outage(ctx)
	return nil
}

func (b *blow) dropOneWay(ctx context.Context) error {
	drop := (*faults.Link).BlackholeReplies
	if b.dice.IntN(3) == 0 {
		drop = (*faults.Link).BlackholeRequests
	}
	b.anyClient().eachLink(drop)
	b.outage(ctx)
	return nil
}

// loseReplies strikes many writes, some of them while an earlier loss is being settled.
func (b *blow) loseReplies(ctx context.Context) error {
	for range 20 {
		trap := (*faults.Link).LoseReply
		if b.dice.IntN(4) == 0 {
			trap = (*faults.Link).CutBefore
		}
		b.anyClient().eachLink(func(link *faults.Link) {
			link.Disarm()
			trap(link, faults.AnyWrite())
		})
		b.wait(ctx, 0, beat)
	}
	return nil
}

func (b *blow) loseRepliesMeanwhile(ctx context.Context) error {
	others := []func(*blow, context.Context) error{(*blow).killLeader, (*blow).cutLeader, (*blow).cutFollower, (*blow).lagFollower}
	twin := &blow{stage: b.stage, dice: rand.New(rand.NewPCG(b.dice.Uint64(), 0))}
	var both errgroup.Group
	both.Go(func() error { return twin.loseReplies(ctx) })
	both.Go(func() error { return others[b.dice.IntN(len(others))](b, ctx) })
	return both.Wait()
}

// lagFollower makes a follower serve old data, while sessions move to and from it.
func (b *blow) lagFollower(ctx context.Context) error {
	follower := b.otherThan(b.leader)
	for range 4 {
		for source := range b.servers() {
			// An observer may get its data from any voter.
			if source == b.leader || follower >= realzk.EnsembleSize {
				b.ensemble.Network.Block(source, follower)
			}
		}
		b.wait(ctx, 0, timeout/8)
		b.scatter()
		b.wait(ctx, 0, timeout/8)
		b.ensemble.Network.Heal()
		b.wait(ctx, 0, beat)
	}
	return nil
}

func (b *blow) expire(ctx context.Context) error {
	b.anyClient().eachLink((*faults.Link).Blackhole)
	b.outlastSession(ctx)
	return nil
}

func (b *blow) pause(ctx context.Context) error {
	process := b.anyClient().cmd.Process
	if err := process.Signal(pauseSignal); err != nil {
		return err
	}
	b.outlastSession(ctx)
	err := process.Signal(resumeSignal)
	// The holders wake to a storm, and go on as if they held.
	b.wait(ctx, beat, 2*beat)
	return err
}
