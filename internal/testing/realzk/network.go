package realzk

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Network relays the traffic between an ensemble's servers, which it knows by
// their index. It is safe for concurrent use.
type Network struct {
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	blocked map[direction]chan struct{} // each closes on Heal
	sockets map[net.Conn]direction      // from the server at the socket's other end
}

type direction struct{ from, to int }

func newNetwork() *Network {
	n := &Network{blocked: map[direction]chan struct{}{}, sockets: map[net.Conn]direction{}}
	n.life, n.end = context.WithCancel(context.Background())
	return n
}

// Block holds back all that one server sends to another, even a close. As with
// TCP over a broken link, it arrives after Heal if the connection is still there.
func (n *Network) Block(from, to int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if way := (direction{from, to}); n.blocked[way] == nil {
		n.blocked[way] = make(chan struct{})
	}
}

// Hangup closes one server's end of its connections to a peer. While that way
// is blocked, the peer does not learn of it.
func (n *Network) Hangup(at, peer int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for socket, way := range n.sockets {
		if way == (direction{at, peer}) {
			_ = socket.Close()
		}
	}
}

// Heal ends every block.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, healed := range n.blocked {
		close(healed)
	}
	clear(n.blocked)
}

func (n *Network) close() {
	n.end()
	n.Heal()
	n.running.Wait()
}

func (n *Network) await(way direction) {
	n.mu.Lock()
	healed := n.blocked[way]
	n.mu.Unlock()
	if healed != nil {
		<-healed
	}
}

// route returns the addresses at which one server reaches another.
func (n *Network) route(from, to int, target peerAddrs) (via peerAddrs, err error) {
	way := direction{from, to}
	via.quorum, err = n.listen(func(caller net.Conn) { n.relay(way, caller, target.quorum, false) })
	if err != nil {
		return via, err
	}
	via.election, err = n.listen(func(caller net.Conn) { n.relay(way, caller, target.election, true) })
	return via, err
}

// routeToFollowers returns an address that leads to each voter in turn. An
// observer expects all of them on one port number, which one host cannot offer.
func (n *Network) routeToFollowers(observer int, voters []peerAddrs) (string, error) {
	var calls atomic.Int32
	return n.listen(func(caller net.Conn) {
		voter := int(calls.Add(1)) % len(voters)
		n.relay(direction{observer, voter}, caller, voters[voter].observers, false)
	})
}

func (n *Network) listen(serve func(caller net.Conn)) (string, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.life, func() { _ = listener.Close() })
	n.running.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { serve(caller) })
		}
	})
	return listener.Addr().String(), nil
}

func (n *Network) relay(way direction, caller net.Conn, target string, election bool) {
	back := direction{way.to, way.from}
	defer n.track(caller, way)()
	n.await(way)
	// A follower tries again if its new leader does not listen yet, but we have accepted already.
	callee, err := backoff.Retry(n.life,
		func() (net.Conn, error) { return new(net.Dialer).DialContext(n.life, "tcp", target) },
		backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxTries(10))
	if err != nil {
		return
	}
	defer n.track(callee, back)()
	if election && relayGreeting(callee, caller) != nil {
		return
	}
	var answers sync.WaitGroup
	answers.Go(func() { n.carry(back, caller, callee) })
	n.carry(way, callee, caller)
	answers.Wait()
}

// track exposes a socket to Hangup, and returns the function that closes it.
func (n *Network) track(socket net.Conn, way direction) (closeSocket func()) {
	stop := context.AfterFunc(n.life, func() { _ = socket.Close() })
	n.mu.Lock()
	defer n.mu.Unlock()
	n.sockets[socket] = way
	return func() {
		stop()
		_ = socket.Close()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.sockets, socket)
	}
}

func (n *Network) carry(way direction, to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		size, readErr := from.Read(buffer)
		n.await(way)
		if _, err := to.Write(buffer[:size]); err != nil || readErr != nil {
			return
		}
	}
}

// relayGreeting turns the first message of an election connection into its
// older form, a bare server id. The newer one names the caller's own address,
// and the callee would call back there, around the network.
func relayGreeting(callee io.Writer, caller io.Reader) error {
	var greeting struct {
		Protocol, ServerID int64
		AddressSize        int32
	}
	if err := binary.Read(caller, binary.BigEndian, &greeting); err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, caller, int64(greeting.AddressSize)); err != nil {
		return err
	}
	return binary.Write(callee, binary.BigEndian, greeting.ServerID)
}
