package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/server/memconn"
	"github.com/zkrecipes/zkrecipes/internal/server/tree"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// socketlessAddr is well formed, needs no DNS, and is no port that a ZooKeeper uses.
const socketlessAddr = "127.0.0.1:1"

const acceptRetryDelay = 50 * time.Millisecond

var errNotServing = errors.New("embedded: connection refused: the server is stopped")

// Server is a running server. It is safe for concurrent use.
type Server struct {
	config
	addr    string
	started time.Time
	done    chan struct{}
	running sync.WaitGroup
	close   func() error

	// mu guards the rest, and the shared state of each conn and session. It is
	// never held across a read, a write or a sync. Release it with unlock.
	mu          sync.Mutex
	stopped     bool // by Stop, until Restart
	closed      bool
	failure     error
	listeners   []net.Listener
	links       []*Link
	tree        *tree.Tree
	watches     tree.Watches[*conn]
	conns       map[*conn]struct{}
	unflushed   []*conn // have output that their writers may not send yet
	sessions    map[int64]*session
	lastSession int64
	timers      timers
	journal     *journal // nil in memory
	ops         []wire.Op
	results     []wire.Result
	changeCount int64
	eventsSent  int
	traffic     traffic
}

// Start starts a server, by default in memory and on a free loopback port. It
// accepts clients as soon as Start returns.
func Start(opts ...Option) (*Server, error) {
	s := &Server{
		config:   newConfig(opts),
		addr:     socketlessAddr,
		started:  time.Now(),
		done:     make(chan struct{}),
		conns:    map[*conn]struct{}{},
		sessions: map[int64]*session{},
	}
	s.close = sync.OnceValue(s.closeAndWait)
	if err := s.start(); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("embedded: %w", err)
	}
	return s, nil
}

func (s *Server) start() (err error) {
	if s.err != nil {
		return s.err
	}
	s.mu.Lock()
	defer s.unlock()
	s.lastSession = firstSessionID(s.started)
	s.setTree(s.emptyTree(0))
	if s.dataDir != "" {
		if err := s.openJournal(); err != nil {
			return fmt.Errorf("data directory %s: %w", s.dataDir, err)
		}
	}
	s.startTimers()
	s.resumeService()
	if !s.socketless {
		s.addr, err = s.listen(s.listenAddr, unwrapped)
	}
	return err
}

// zxidOrigin is when the clock of a synctest bubble starts.
var zxidOrigin = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// emptyTree counts zxids on from lastZxid or from the clock, whichever is ahead,
// so that a store never sees a fencing token fall. The clock is all that a new
// process knows of its predecessor. In microseconds it outruns the writes, and
// leaves a token its eight further bits for a thousand years.
func (s *Server) emptyTree(lastZxid int64) *tree.Tree {
	t := tree.New()
	if !s.zxidsFromZero {
		t.SkipTo(max(lastZxid, time.Now().UnixMicro()-zxidOrigin.UnixMicro()))
	}
	return t
}

func (s *Server) setTree(t *tree.Tree) {
	s.tree, t.WrapSequence = t, s.wrapSequence
}

// Addr returns the host:port that clients connect to. With [WithoutListener]
// it is a placeholder, for clients that need one beside their dialer.
func (s *Server) Addr() string { return s.addr }

// Dial returns a connection to the server that uses no socket and works under
// testing/synctest. It ignores the network and the address.
func (s *Server) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return s.dial(ctx, unwrapped)
}

// Done is closed when the server has been closed, or has failed to write to its
// data directory. Close then returns the cause.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close disconnects all clients and returns when the server's goroutines have
// ended. It may be called more than once.
func (s *Server) Close() error { return s.close() }

func (s *Server) closeAndWait() error {
	s.mu.Lock()
	s.shutDown()
	s.unlock()
	s.running.Wait()
	if s.journal != nil {
		return errors.Join(s.failure, s.journal.store.Close())
	}
	return nil
}

func (s *Server) shutDown() {
	if s.closed {
		return
	}
	s.closed = true
	s.stopService()
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	for _, link := range s.links {
		link.faults.Refuse() // a blackhole keeps connections open
	}
	close(s.done)
}

func (s *Server) stopService() {
	s.stopped = true
	for c := range s.conns {
		s.drop(c)
	}
}

// resumeService gives each session its whole timeout to find the server again.
func (s *Server) resumeService() {
	s.stopped = s.closed
	now := time.Now()
	for _, sess := range s.sessions {
		sess.lastHeard = now
	}
	s.timers.runBy(now)
}

// unlock first lets out what was queued under the lock, so that a run of
// pipelined requests costs each client one write.
func (s *Server) unlock() {
	s.flush()
	s.mu.Unlock()
}

func (s *Server) flush() {
	if s.journal.holdsOutput() {
		s.journal.requestSave()
		return
	}
	for _, c := range s.unflushed {
		c.listed = false
		s.release(c, len(c.out))
	}
	clear(s.unflushed)
	s.unflushed = s.unflushed[:0]
}

// A wrapper puts the server's end of a connection on a network path.
type wrapper func(net.Conn) net.Conn

func unwrapped(c net.Conn) net.Conn { return c }

func (s *Server) dial(ctx context.Context, wrap wrapper) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	client, server := memconn.Pipe()
	admitted := s.admit(server, wrap)
	if !admitted {
		return nil, errNotServing
	}
	return client, nil
}

func (s *Server) listen(addr string, wrap wrapper) (bound string, err error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", err
	}
	s.listeners = append(s.listeners, listener)
	s.running.Go(func() { s.accept(listener, wrap) })
	return listener.Addr().String(), nil
}

func (s *Server) accept(listener net.Listener, wrap wrapper) {
	for {
		socket, err := listener.Accept()
		if err == nil {
			s.admit(socket, wrap)
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Most likely out of file descriptors, until some client leaves.
		s.log.Warn("cannot accept a connection", zap.Error(err))
		time.Sleep(acceptRetryDelay)
	}
}

func (s *Server) admit(socket net.Conn, wrap wrapper) bool {
	s.mu.Lock()
	defer s.unlock()
	if s.stopped {
		_ = socket.Close()
		return false
	}
	socket, encrypted := s.encrypt(socket)
	c := newConn(wrap(socket), encrypted, &s.mu)
	s.conns[c] = struct{}{}
	s.running.Go(func() { s.readRequests(c) })
	s.running.Go(func() { s.writeOutput(c) })
	return true
}
