package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/client/driver"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Session is one ZooKeeper session, across all its connections.
type Session struct {
	client   *Client
	config   *Config
	conn     *driver.Conn
	handle   atomic.Pointer[zkconn.Session] // nil until a server has granted the session
	outage   atomic.Pointer[error]          // why there is no connection
	life     context.Context
	cancel   context.CancelCauseFunc
	ready    chan struct{} // closed once the session has an id
	replaced chan struct{} // closed once the client has moved on
	work     chan struct{} // wakes the pump
	opened   time.Time
	workers  sync.WaitGroup

	mu        sync.Mutex
	pipe      *pipe // nil while disconnected
	lastHeard time.Time
	expiry    *time.Timer
	reads     readQueue
	writes    writeQueue
	receipts  receiptBook
	owned     ownedNodes
	watches   watchTable
	holds     holdTable
	quotas    quotas
	throttle  throttle
	audit     audit

	// lastXid goes on across connections. A follower pairs a commit with a waiting
	// request by session and id, so a late write of the last connection could
	// otherwise answer another write of this one.
	lastXid int32
}

func open(client *Client) (*Session, error) {
	s := &Session{
		client:   client,
		config:   &client.config,
		ready:    make(chan struct{}),
		replaced: make(chan struct{}),
		work:     make(chan struct{}, 1),
		reads:    readQueue{budget: newReadBudget()},
		receipts: receiptBook{refused: map[string]refusal{}},
		opened:   time.Now(),
		owned:    ownedNodes{byPath: map[string]*ephemeral{}, byDir: map[string]map[string]*zkconn.OwnedNode{}},
		watches:  watchTable{byPath: map[string]*watched{}},
		holds:    holdTable{held: map[*ephemeral]struct{}{}},
	}
	s.life, s.cancel = context.WithCancelCause(context.Background())
	var err error
	connection := s.config.Config
	connection.FirstSession = client.current.Load() == nil
	s.conn, err = driver.Open(connection, (*driverEvents)(s))
	if err != nil {
		return nil, err
	}
	s.workers.Go(s.pump)
	return s, nil
}

func (s *Session) id() int64 { return s.handle.Load().ID() }

// name is empty until a server has granted the session.
func (s *Session) name() string {
	if handle := s.handle.Load(); handle != nil {
		return handle.Name()
	}
	return ""
}

// end fails everything that depends on the session. Holds go first, before
// anything can tell the server.
func (s *Session) end(cause error) {
	if s.life.Err() != nil {
		return
	}
	s.loseHolds(sessionEnded)
	s.cancel(cause)
	s.abandonPipe()
	s.failWrites(cause)
	s.failReads(cause)
	for _, node := range s.owned.byPath {
		s.forget(node, sessionEnded)
	}
	stop(s.expiry)
	stop(s.holds.timer)
	stop(s.audit.timer)
	if !errors.Is(cause, zkconn.ErrClosed) {
		s.log(zap.WarnLevel, "session ended", zap.Error(cause))
	}
}

// close ends the session and joins its goroutines. It takes the mutex.
func (s *Session) close(cause error) {
	s.mu.Lock()
	// In an outage, waiting to reach a server pays only if nodes would linger.
	sayGoodbye := s.life.Err() == nil && (s.pipe != nil || len(s.owned.byPath) > 0 || s.writes.flight != nil)
	s.end(cause)
	s.mu.Unlock()
	if sayGoodbye {
		s.conn.Close()
	} else {
		s.conn.Abandon()
	}
	s.workers.Wait()
}

// disconnect gives up the present connection, if there is one.
func (s *Session) disconnect(cause error) {
	if s.pipe == nil {
		return
	}
	// Closing a TLS connection can block, and the lease must not wait for that.
	link := s.pipe.link
	s.workers.Go(func() { _ = link.Close() })
	s.log(zap.WarnLevel, "connection lost", zap.String("server", link.Server), zap.Error(cause))
	s.outage.Store(new(errors.New(fmt.Sprint(link.Server, ": ", cause))))
	s.abandonPipe()
	s.client.changeState(zkconn.Suspended)

	// Only a server can tell us that the session expired, and none may be left to do so.
	heard := s.lastHeard
	s.expiry = s.after(time.Until(heard.Add(s.holds.lease.timeout)), func() {
		if s.pipe == nil && s.lastHeard.Equal(heard) {
			s.end(zkconn.Because(zkconn.ErrSessionExpired, "no server answered for %v", s.holds.lease.timeout))
		}
	})
}

// after runs work under the mutex once the time has passed, if the session still lives.
func (s *Session) after(d time.Duration, work func()) *time.Timer {
	return time.AfterFunc(d, func() { s.ifAlive(work) })
}

// ifAlive takes the mutex and runs work unless the session has ended.
func (s *Session) ifAlive(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() == nil {
		work()
	}
}

func stop(timer *time.Timer) {
	if timer != nil {
		timer.Stop()
	}
}

// driverEvents keeps the driver's callbacks apart from the session's own methods.
type driverEvents Session

func (d *driverEvents) Connected(link *driver.Link) {
	s := (*Session)(d)
	s.ifAlive(func() {
		stop(s.expiry)
		s.pipe, s.lastHeard = &pipe{link: link, lastXid: &s.lastXid}, time.Now()
		s.outage.Store(nil)
		s.holds.lease.connected(link.Opened, link.Timeout, link.Resumed)
		s.client.changeState(zkconn.Connected)
		if s.handle.Load() == nil {
			s.handle.Store(zkconn.NewSession(s.life, link.SessionID, leaseView{s}))
			close(s.ready)
			s.scheduleAudit()
		}
		s.log(zap.InfoLevel, "connected", zap.String("server", link.Server), zap.Duration("timeout", link.Timeout))
		s.tendLease()
		s.wakePump()
	})
}

func (d *driverEvents) Reply(header wire.ReplyHeader, body []byte, tooLarge error) {
	s := (*Session)(d)
	s.ifAlive(func() { s.receive(header, body, tooLarge) })
}

func (d *driverEvents) Event(event wire.Event) {
	s := (*Session)(d)
	s.ifAlive(func() { s.deliver(event) })
}

func (d *driverEvents) Ponged(sent time.Time) {
	s := (*Session)(d)
	s.ifAlive(func() {
		if s.pipe != nil {
			s.heard(sent, false)
		}
	})
}

func (d *driverEvents) Disconnected(cause error) {
	s := (*Session)(d)
	s.ifAlive(func() { s.disconnect(cause) })
}

func (d *driverEvents) Failed(cause error) {
	s := (*Session)(d)
	s.outage.Store(&cause)
	s.log(zap.DebugLevel, "cannot connect", zap.Error(cause))
}

func (d *driverEvents) Ended(cause error) {
	s := (*Session)(d)
	s.ifAlive(func() { s.end(cause) })
}

func (d *driverEvents) Urgent() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.holds.held) > 0
}
