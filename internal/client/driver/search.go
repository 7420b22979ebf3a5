package driver

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// search finds a server that grants or resumes the session. It goes through the
// servers in rounds. Each has a head start, after which the next is tried as well.
//
// One goroutine owns the search. Others do the waiting, and send it what to do next.
type search struct {
	*Conn
	ctx       context.Context // ends with the search
	request   wire.ConnectRequest
	headStart time.Duration
	results   chan func()
	lookups   map[string]bool
	attempts  map[server]*attempt
	resuming  *attempt // the only one that has asked to resume the session
	winner    *Link
}

type attempt struct {
	server
	started time.Time
	link    *Link // nil until the connection is open
}

// findServer returns nil if the session is over.
func (c *Conn) findServer() *Link {
	ctx, cancel := context.WithCancel(c.alive)
	defer cancel()
	s := &search{
		Conn: c, ctx: ctx, request: c.connectRequest(), headStart: c.headStart(),
		results: make(chan func()), lookups: map[string]bool{}, attempts: map[server]*attempt{},
	}
	for !s.over() {
		s.resolveNames()
		for _, next := range c.config.Known.inOrder(c.config.Servers) {
			if !s.over() && s.attempts[next] == nil {
				s.try(next)
			}
		}
		if !s.over() {
			s.wait(c.pause(), s.over)
		}
	}
	return s.winner
}

func (s *search) over() bool { return s.winner != nil || s.alive.Err() != nil }

// wait handles results until done says so, the search is over or the time has passed.
func (s *search) wait(limit time.Duration, done func() bool) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for !s.over() && !done() {
		select {
		case handle := <-s.results:
			handle()
		case <-timer.C:
			return
		case <-s.alive.Done():
		}
	}
}

// deliver has the search's goroutine handle a result, unless the search is over.
func (s *search) deliver(handle func()) (delivered bool) {
	select {
	case s.results <- handle:
		return true
	case <-s.ctx.Done():
		return false
	}
}

// resolveNames looks up every name afresh. One whose answer is slow, or whose
// name server is down, keeps the addresses that it had.
func (s *search) resolveNames() {
	known := s.config.Known
	for _, name := range known.names(s.config.Servers) {
		if !s.config.needsLookup(name) {
			known.setAddresses(name, []string{name})
		} else if !s.lookups[name] {
			s.lookups[name] = true
			s.workers.Go(func() {
				addresses, err := s.config.lookUp(s.ctx, name)
				s.deliver(func() { s.resolved(name, addresses, err) })
			})
		}
	}
	s.wait(s.headStart, func() bool { return len(s.lookups) == 0 })
	for name := range s.lookups {
		if !s.over() {
			s.report(server{name: name}, errSlowLookup)
		}
	}
}

func (s *search) resolved(name string, addresses []string, err error) {
	delete(s.lookups, name)
	failure, _ := errors.AsType[*net.DNSError](err)
	if err == nil || failure != nil && failure.IsNotFound {
		s.config.Known.setAddresses(name, addresses)
	}
	if err != nil {
		s.report(server{name: name}, err)
	}
}

// try starts an attempt, and returns when it has failed or its head start is over.
func (s *search) try(next server) {
	a := &attempt{server: next, started: time.Now()}
	s.attempts[next] = a
	deadline := a.started.Add(s.attemptLimit())
	s.workers.Go(func() {
		link, err := s.open(s.ctx, next, deadline)
		delivered := s.deliver(func() { s.opened(a, link, err) })
		if !delivered && link != nil {
			_ = link.Close()
		}
	})
	ended := func() bool { return s.attempts[next] != a }
	s.wait(s.headStart, func() bool { return ended() || a.link != nil })
	lateness := errSlowDial
	if a.link != nil {
		lateness = errSilent
		s.wait(s.headStart, ended)
	}
	if !ended() && !s.over() {
		s.failed(next, lateness)
	}
}

func (s *search) opened(a *attempt, link *Link, err error) {
	if err != nil {
		s.finished(a, err)
		return
	}
	if s.resuming != nil && time.Since(s.resuming.link.Opened) < s.headStart {
		// This one opened late, in the head start of another. The next round has it again.
		delete(s.attempts, a.server)
		_ = link.Close()
		return
	}
	if s.request.SessionID != 0 {
		s.takeTurn(a)
	}
	a.link, link.Opened = link, time.Now()
	s.workers.Go(func() { s.askForSession(a) })
}

// takeTurn lets only one attempt at a time resume the session. If we asked A and
// then B, and used A's answer, B would take the session from under us. So asking
// B gives up A, and doubles the head start in case every server is that slow.
func (s *search) takeTurn(a *attempt) {
	if previous := s.resuming; previous != nil {
		delete(s.attempts, previous.server)
		_ = previous.link.Close()
		s.headStart = min(2*s.headStart, s.attemptLimit())
	}
	s.resuming = a
}

// askForSession runs beside the search.
func (s *search) askForSession(a *attempt) {
	err := a.link.openSession(s.ctx, s.request)
	if hungUp(err) && s.request.SessionID == 0 {
		// A session that is being resumed has better uses for its time.
		_ = a.link.Close()
		err = s.explainHangUp(s.ctx, a.server)
	}
	delivered := s.deliver(func() { s.finished(a, err) })
	if !delivered {
		a.link.discard()
	}
}

func (s *search) finished(a *attempt, err error) {
	if s.attempts[a.server] != a { // given up for another
		return
	}
	delete(s.attempts, a.server)
	if s.resuming == a {
		s.resuming = nil
	}
	if err == nil {
		s.winner = a.link
		s.granted = a.link.granted
		s.timeout = a.link.Timeout
		s.config.Known.noteHandshake(time.Since(a.started))
		return
	}
	if a.link != nil {
		_ = a.link.Close()
	}
	s.failed(a.server, err)
}
