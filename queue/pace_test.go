package queue_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/queue"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// failing fails writes at once, and reads too if asked. It ends a loop that has no pace.
type failing struct {
	zkrecipes.Conn
	reads bool
	calls *atomic.Int64
}

func (f failing) fail() error {
	if f.calls.Add(1) > 1000 {
		return zkrecipes.ErrClosed
	}
	return zkrecipes.ErrConnectionLost
}

func (f failing) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	if f.reads {
		return nil, f.fail()
	}
	f.calls.Add(1)
	return f.Conn.Read(ctx, queries...)
}

func (f failing) Write(context.Context, zkrecipes.Txn) (zkrecipes.Commit, error) {
	return zkrecipes.Commit{}, f.fail()
}

func TestAFailingConnIsNotHammered(t *testing.T) {
	for name, run := range map[string]func(context.Context, *failing){
		"consume": func(ctx context.Context, conn *failing) {
			_ = open(conn).Consume(ctx, succeed, queue.WithWorkers(500))
		},
		"take": func(ctx context.Context, conn *failing) { _, _ = open(conn).Take(ctx) },
		"put":  func(ctx context.Context, conn *failing) { _ = open(conn).Put(ctx, "x") },
		"subscribe": func(ctx context.Context, conn *failing) {
			reads := conn.reads
			conn.reads = false
			s, _ := pubsub.New(conn, "/news", codec.String()).Subscribe(ctx)
			conn.reads = reads
			for range s.Messages(ctx) {
			}
		},
	} {
		for _, reads := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				client := zkrecipestest.Connect(t)
				put(t, open(client), "x")
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				conn := &failing{client, reads, new(atomic.Int64)}
				run(ctx, conn)
				assert.LessOrEqual(t, conn.calls.Load(), int64(100), "%s, reads fail: %v", name, reads)
			})
		}
	}
}
