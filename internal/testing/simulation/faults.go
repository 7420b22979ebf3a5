package simulation

import (
	"slices"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/embedded"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// maxDelay is the longest round trip. None is zero, so that nobody can react to
// the operator within the instant in which it acts.
const maxDelay = 40 * time.Millisecond

// client is a connection with the state of its faults.
type client struct {
	*zkrecipestest.Client
	name    string
	out     atomic.Bool // an outage is under way
	trapped atomic.Bool // a fault waits for its request
	silence silence
}

// silence is the time from which a client must have noticed an outage, or nil if there is none.
type silence struct{ from atomic.Pointer[time.Time] }

func (s *silence) begin(noticedWithin time.Duration) {
	s.from.Store(new(time.Now().Add(noticedWithin)))
}

func (s *silence) end() { s.from.Store(nil) }

func (s *silence) noticed() bool {
	from := s.from.Load()
	return from != nil && time.Now().After(*from)
}

func (w *world) connect(name string, d *random) *client {
	c := &client{Client: w.server.Connect(w.t, zkrecipes.WithSessionTimeout(sessionTimeout)), name: name}
	c.Link.SetDelay(pick(d, time.Millisecond, 2*time.Millisecond, 2*time.Millisecond, 10*time.Millisecond, maxDelay))
	w.clients = append(w.clients, c)
	return c
}

// cutOff reports whether the client has been without a server for so long that it must know.
func (w *world) cutOff(c *client) bool { return c.silence.noticed() || w.scheduler.stopped.noticed() }

// scheduler runs the faults and the operator on one goroutine, each step when all others are at rest.
type scheduler struct {
	steps   []step // by time
	elapsed time.Duration
	stopped silence
}

type step struct {
	at time.Duration
	do func()
}

func (d *scheduler) after(delay time.Duration, do func()) {
	at := d.elapsed + delay
	i := slices.IndexFunc(d.steps, func(s step) bool { return s.at > at })
	if i < 0 {
		i = len(d.steps)
	}
	d.steps = slices.Insert(d.steps, i, step{at, do})
}

// scatter plans do throughout the storm, with pauses of up to gap.
func (d *scheduler) scatter(random *random, gap time.Duration, do func()) {
	for at := random.upTo(gap); at < stormLength; at += random.upTo(gap) {
		d.after(at, do)
	}
}

func (d *scheduler) run() {
	for len(d.steps) > 0 {
		next := d.steps[0]
		d.steps = d.steps[1:]
		time.Sleep(next.at - d.elapsed)
		d.elapsed = next.at
		synctest.Wait()
		next.do()
	}
}

func (w *world) planFaults(d *random, stages []*fixture) {
	w.scheduler.after(stormLength, func() {})
	w.scheduler.scatter(d, 2*stormLength, func() { w.restartServer(d) })
	w.scheduler.scatter(d, time.Second, w.server.SweepContainers)
	w.scheduler.scatter(d, time.Second, func() { w.strike(d, pick(d, w.shared...)) })
	for _, s := range stages {
		faults := newRandom(w.seed, s.name+" faults")
		w.scheduler.scatter(faults, 1500*time.Millisecond, func() { w.strike(faults, pick(faults, s.exposed...)) })
		if len(s.script.edits) > 0 {
			w.scheduler.scatter(s.random, 1200*time.Millisecond, func() { pick(s.random, s.script.edits...)() })
		}
	}
}

func (w *world) restartServer(d *random) {
	length := d.upTo(pick(d, sessionTimeout/4, 2*sessionTimeout))
	w.trace("the server stops for %v", length)
	w.count("fault restart")
	w.operator.disconnect()
	w.server.Stop()
	w.scheduler.stopped.begin(sessionTimeout) // a blackhole hides the stop
	time.Sleep(length)
	w.scheduler.stopped.end()
	w.server.Restart()
	w.operator.connect()
}

func (w *world) strike(d *random, c *client) {
	length := d.upTo(pick(d, sessionTimeout/4, sessionTimeout/4, 2*sessionTimeout))
	match := pick(d, embedded.Match{}, embedded.AnyWrite(), embedded.AnyWrite(), embedded.Creates(""), embedded.Deletes(""), embedded.Lists(""))
	andRefuse := d.oneIn(2)
	switch d.below(8) {
	case 0:
		w.record(c, "cut", 0)
		c.Link.Cut()
	case 1:
		w.refuse(c, length)
	case 2:
		w.outage(c, "blackhole", c.Link.Blackhole, sessionTimeout, length)
	case 3:
		w.record(c, "expiry", 0)
		w.operator.expire(c.Link.SessionID())
	case 4:
		w.record(c, "late request", length/4)
		w.scheduler.after(length/4, c.Link.Hold(match).Release)
	case 5:
		w.trap(c, "lost request", func() <-chan struct{} { return c.Link.CutBefore(match) }, andRefuse, length)
	default:
		w.trap(c, "lost reply", func() <-chan struct{} { return c.Link.LoseReply(match) }, andRefuse, length)
	}
}

func (w *world) record(c *client, fault string, length time.Duration) {
	w.trace("%s (session %x): %s %v", c.name, c.Link.SessionID(), fault, length)
	w.count("fault " + fault)
}

func (w *world) refuse(c *client, length time.Duration) {
	w.outage(c, "refusal", c.Link.Refuse, 2*maxDelay, length)
}

func (w *world) outage(c *client, fault string, begin func(), noticedWithin, length time.Duration) {
	wasOut := c.out.Swap(true)
	if wasOut {
		return
	}
	w.record(c, fault, length)
	begin()
	c.silence.begin(noticedWithin)
	go func() {
		sleep(w.storm, length)
		c.silence.end()
		c.Link.Heal()
		c.out.Store(false)
	}()
}

// trap arms a fault. One that the storm leaves armed is a mere cut in the calm.
func (w *world) trap(c *client, fault string, arm func() <-chan struct{}, andRefuse bool, length time.Duration) {
	wasTrapped := c.trapped.Swap(true)
	if wasTrapped {
		return
	}
	fired := arm()
	go func() {
		select {
		case <-fired:
		case <-w.storm.Done():
			return
		}
		w.record(c, fault, 0)
		if andRefuse {
			w.refuse(c, length)
		}
		c.trapped.Store(false)
	}()
}
