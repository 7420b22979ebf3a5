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

// fault breaks something for a while. The testbed then heals all links and starts
// the servers that are down.
type fault struct {
	name   string
	inject func(*injection, context.Context) error
}

func (f fault) String() string { return f.name }

var (
	cutFollower = fault{"cut-follower", (*injection).cutFollower}
	lostReplies = fault{"lost-replies", (*injection).loseReplies}
	expiry      = fault{"expiry", (*injection).expire}
	pause       = fault{"pause", (*injection).pause}

	allFaults = []fault{
		{"kill-leader", (*injection).killLeader},
		{"kill-follower", (*injection).killFollower},
		cutFollower,
		{"cut-leader", (*injection).cutLeader},
		{"cut-after-idle", (*injection).cutAfterIdle},
		{"one-way-servers", (*injection).blockOneWay},
		{"one-way-client", (*injection).dropOneWay},
		{"lagging-follower", (*injection).lagFollower},
		lostReplies,
		{"two-at-once", (*injection).loseRepliesMeanwhile},
		expiry,
		pause,
		{"rolling-restart", (*injection).restartInTurn},
		{"full-restart", (*injection).killAll},
	}
)

// injection is one occurrence of a fault.
type injection struct {
	*testbed
	random *rand.Rand
	leader int
}

func (in *injection) wait(ctx context.Context, least, most time.Duration) {
	select {
	case <-time.After(least + time.Duration(in.random.Int64N(int64(most-least)))):
	case <-ctx.Done():
	}
}

// outlastSession waits until sessions have expired and others have taken over.
func (in *injection) outlastSession(ctx context.Context) { in.wait(ctx, timeout*5/4, timeout*3/2) }

// outage is mostly longer than a session, and else of any shorter length.
func (in *injection) outage(ctx context.Context) {
	if in.random.IntN(3) == 0 {
		in.wait(ctx, 0, timeout)
	} else {
		in.outlastSession(ctx)
	}
}

// servers counts any observer, which the faults treat as a follower.
func (in *injection) servers() int { return len(in.ensemble.Servers) }

func (in *injection) otherThan(server int) int {
	return (server + 1 + in.random.IntN(in.servers()-1)) % in.servers()
}

func (in *injection) anyClient() *client { return in.clients[in.random.IntN(len(in.clients))] }

// scatter moves some sessions to another server. Otherwise they would gather on
// the one that has been spared the longest.
func (in *injection) scatter() {
	for _, c := range in.clients {
		for _, r := range c.routes[:history.Idle] {
			if move, server := in.random.IntN(3) == 0, r.server(); move && server >= 0 {
				r[server].Cut()
			}
		}
	}
}

func (in *injection) killLeader(ctx context.Context) error { return in.kill(ctx, in.leader) }

func (in *injection) killFollower(ctx context.Context) error {
	return in.kill(ctx, in.otherThan(in.leader))
}

func (in *injection) killAll(ctx context.Context) error {
	return in.kill(ctx, in.random.Perm(in.servers())...)
}

func (in *injection) kill(ctx context.Context, servers ...int) error {
	for _, i := range servers {
		in.ensemble.Servers[i].Kill()
	}
	in.wait(ctx, 0, timeout/4)
	return nil
}

func (in *injection) restartInTurn(ctx context.Context) error {
	for _, i := range in.random.Perm(in.servers()) {
		if err := in.ensemble.Servers[i].Restart(ctx); err != nil {
			return err
		}
	}
	return nil
}

// isolate cuts a server off from the others. Half the time they notice at
// once and it does not, so that a leader has a successor while it still serves.
func (in *injection) isolate(server int) {
	noticed := in.random.IntN(2) == 0
	for other := range in.servers() {
		in.ensemble.Network.Block(server, other)
		in.ensemble.Network.Block(other, server)
		if noticed {
			in.ensemble.Network.Hangup(other, server)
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
func (in *injection) strandMost(server int) {
	for _, c := range in.clients {
		for _, r := range c.routes {
			if in.random.IntN(4) > 0 && r.server() == server {
				strand(r, server)
			}
		}
	}
}

func (in *injection) cutFollower(ctx context.Context) error {
	in.cut(in.otherThan(in.leader))
	in.outage(ctx)
	return nil
}

func (in *injection) cutLeader(ctx context.Context) error {
	in.cut(in.leader)
	// A new leader starts every session's timeout afresh.
	in.wait(ctx, timeout/2, timeout*9/4)
	return nil
}

func (in *injection) cut(server int) {
	in.strandMost(server)
	in.isolate(server)
}

func (in *injection) cutAfterIdle(ctx context.Context) error {
	sleeper := in.anyClient()
	if err := sleeper.tell(ctx, history.FirstLock); err != nil {
		return err
	}
	if server := sleeper.routes[history.Idle].server(); server >= 0 {
		strand(sleeper.routes[history.Idle], server)
		in.isolate(server)
	}
	err := in.tellAll(ctx, history.Rival)
	in.outlastSession(ctx)
	return err
}

func (in *injection) blockOneWay(ctx context.Context) error {
	server, outbound := in.random.IntN(in.servers()), in.random.IntN(2) == 0
	in.strandMost(server)
	for other := range in.servers() {
		if outbound {
			in.ensemble.Network.Block(server, other)
		} else {
			in.ensemble.Network.Block(other, server)
		}
	}
	in.outage(ctx)
	return nil
}

func (in *injection) dropOneWay(ctx context.Context) error {
	drop := (*faults.Link).BlackholeReplies
	if in.random.IntN(3) == 0 {
		drop = (*faults.Link).BlackholeRequests
	}
	in.anyClient().eachLink(drop)
	in.outage(ctx)
	return nil
}

// loseReplies strikes many writes, some of them while an earlier loss is being settled.
func (in *injection) loseReplies(ctx context.Context) error {
	for range 20 {
		trap := (*faults.Link).LoseReply
		if in.random.IntN(4) == 0 {
			trap = (*faults.Link).CutBefore
		}
		in.anyClient().eachLink(func(link *faults.Link) {
			link.Disarm()
			trap(link, faults.AnyWrite())
		})
		in.wait(ctx, 0, beat)
	}
	return nil
}

func (in *injection) loseRepliesMeanwhile(ctx context.Context) error {
	others := []func(*injection, context.Context) error{(*injection).killLeader, (*injection).cutLeader, (*injection).cutFollower, (*injection).lagFollower}
	twin := &injection{testbed: in.testbed, random: rand.New(rand.NewPCG(in.random.Uint64(), 0))}
	var both errgroup.Group
	both.Go(func() error { return twin.loseReplies(ctx) })
	both.Go(func() error { return others[in.random.IntN(len(others))](in, ctx) })
	return both.Wait()
}

// lagFollower makes a follower serve old data, while sessions move to and from it.
func (in *injection) lagFollower(ctx context.Context) error {
	follower := in.otherThan(in.leader)
	for range 4 {
		for source := range in.servers() {
			// An observer may get its data from any voter.
			if source == in.leader || follower >= realzk.EnsembleSize {
				in.ensemble.Network.Block(source, follower)
			}
		}
		in.wait(ctx, 0, timeout/8)
		in.scatter()
		in.wait(ctx, 0, timeout/8)
		in.ensemble.Network.Heal()
		in.wait(ctx, 0, beat)
	}
	return nil
}

func (in *injection) expire(ctx context.Context) error {
	in.anyClient().eachLink((*faults.Link).Blackhole)
	in.outlastSession(ctx)
	return nil
}

func (in *injection) pause(ctx context.Context) error {
	process := in.anyClient().cmd.Process
	if err := process.Signal(pauseSignal); err != nil {
		return err
	}
	in.outlastSession(ctx)
	err := process.Signal(resumeSignal)
	// The holders wake to a storm, and go on as if they held.
	in.wait(ctx, beat, 2*beat)
	return err
}
