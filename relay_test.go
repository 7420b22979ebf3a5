package zkrecipes_test

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// relay stands between a client and the embedded server, and plays what only
// the members of a real ensemble do.
type relay struct {
	mu   sync.Mutex
	rule func(request wire.RequestHeader, frame []byte) action
	to   net.Conn // the server's side of the newest connection
}

// action is what becomes of a request. The zero value passes it on.
type action struct {
	drop   bool
	answer bool
	code   wire.ErrCode
	work   time.Duration // what the answer takes, unless the request has waited so long that it is throttled
}

const throttledAfter = 10 * time.Millisecond

func (r *relay) set(rule func(wire.RequestHeader, []byte) action) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rule = rule
}

func (r *relay) decide(header wire.RequestHeader, frame []byte) action {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.rule == nil {
		return action{}
	}
	return r.rule(header, frame)
}

// inject sends a request as if the client had, in its session. Its reply is dropped.
func (r *relay) inject(frame []byte) {
	frame = slices.Clone(frame)
	copy(frame, []byte{0, 0, 0, injectedXid})
	r.mu.Lock()
	defer r.mu.Unlock()
	writeFrame(r.to, frame)
}

const injectedXid = 99

func writeFrame(to net.Conn, body []byte) {
	var c wire.Codec
	c.Buffer(&body)
	_, _ = to.Write(c.Bytes())
}

func connectByRelay(t *testing.T, server *zkrecipestest.Server, options ...zkrecipes.Option) (*zkrecipestest.Client, *relay) {
	r := &relay{}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		to, err := server.Dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		client, from := net.Pipe()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.to = to
		go r.requests(from, to)
		go r.replies(from, to)
		return client, nil
	}
	client := server.Connect(t, append(options, zkrecipes.WithDialer(dial))...)
	t.Cleanup(func() { r.set(nil) })
	return client, r
}

func (r *relay) requests(from, to net.Conn) {
	defer to.Close()
	type arrival struct {
		frame []byte
		at    time.Time
	}
	queue := make(chan arrival, 1024)
	go func() {
		defer close(queue)
		for {
			frame, err := wire.ReadFrame(from, nil, wire.MaxFrame)
			if err != nil {
				return
			}
			queue <- arrival{frame, time.Now()}
		}
	}()
	for handshake := true; ; handshake = false {
		arrived, open := <-queue
		if !open {
			return
		}
		frame := arrived.frame
		var header wire.RequestHeader
		decoder := wire.Decoder(frame)
		decoder.RequestHeader(&header)
		var next action
		if !handshake {
			next = r.decide(header, frame)
		}
		if next.work > 0 && time.Since(arrived.at) > throttledAfter {
			next.code = wire.ErrThrottled
		} else {
			time.Sleep(next.work)
		}
		if next.answer {
			var reply wire.Codec
			reply.ReplyHeader(&wire.ReplyHeader{Xid: header.Xid, Err: next.code})
			writeFrame(from, reply.Bytes())
		} else if !next.drop {
			writeFrame(to, frame)
		}
	}
}

func (r *relay) replies(from, to net.Conn) {
	defer from.Close()
	for {
		frame, err := wire.ReadFrame(to, nil, 64<<20)
		if err != nil {
			return
		}
		if !slices.Equal(frame[:4], []byte{0, 0, 0, injectedXid}) {
			writeFrame(from, frame)
		}
	}
}
