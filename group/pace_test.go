package group_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/nodecache"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// failing fails calls at once from when it is broken. It ends a loop that would never let time pass.
type failing struct {
	zkrecipes.Conn
	readErr, writeErr error
	broken            atomic.Bool
	calls             atomic.Int64
}

func (f *failing) fail(err error) error {
	switch {
	case !f.broken.Load():
		return nil
	case f.calls.Add(1) > 1000:
		return zkrecipes.ErrClosed
	}
	return err
}

func (f *failing) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	if err := f.fail(f.readErr); err != nil {
		return nil, err
	}
	return f.Conn.Read(ctx, queries...)
}

func (f *failing) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if err := f.fail(f.writeErr); err != nil {
		return zkrecipes.Commit{}, err
	}
	return f.Conn.Write(ctx, txn)
}

func TestWatchedStateIsPacedBehindAWrapperThatFailsAtOnce(t *testing.T) {
	// Each runs until ctx ends, and calls fail where the wrapper is to break.
	recipes := map[string]func(ctx context.Context, conn zkrecipes.Conn, fail func()){
		"Watch": func(ctx context.Context, conn zkrecipes.Conn, fail func()) {
			fail()
			for range group.New(conn, path).Watch(ctx) {
			}
		},
		"WatchNode": func(ctx context.Context, conn zkrecipes.Conn, fail func()) {
			fail()
			for range zkrecipes.NodesOf(conn).WatchNode(ctx, path) {
			}
		},
		"Join": func(ctx context.Context, conn zkrecipes.Conn, fail func()) {
			fail()
			_, _ = group.New(conn, path).Join(ctx, "a", nil)
		},
		"Delete": func(ctx context.Context, conn zkrecipes.Conn, fail func()) {
			_ = group.New(conn, path).Create(ctx)
			fail()
			_ = group.New(conn, path).Delete(ctx)
		},
		"membership": func(ctx context.Context, conn zkrecipes.Conn, fail func()) {
			member, _ := group.New(conn, path).Join(ctx, "a", nil)
			fail()
			<-ctx.Done()
			_ = member.Leave(ctx)
		},
		"nodecache": func(ctx context.Context, conn zkrecipes.Conn, fail func()) {
			cache, _ := nodecache.Open(ctx, conn, path)
			defer cache.Close()
			fail()
			<-ctx.Done()
		},
		"service": func(ctx context.Context, conn zkrecipes.Conn, fail func()) {
			service, _ := discovery.New(conn, path).Open(ctx, "svc")
			defer service.Close()
			fail()
			<-ctx.Done()
		},
	}
	for name, run := range recipes {
		for _, errs := range [][2]error{
			{zkrecipes.ErrConnectionLost, zkrecipes.ErrConnectionLost}, {zkrecipes.ErrSessionExpired, nil}, {zkrecipes.ErrNoAuth, nil},
			{nil, zkrecipes.ErrConnectionLost}, {nil, zkrecipes.ErrUnknownOutcome}, {nil, zkrecipes.ErrNodeExists},
		} {
			t.Run(fmt.Sprint(name, errs), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					client := zkrecipestest.Connect(t)
					conn := &failing{Conn: client, readErr: errs[0], writeErr: errs[1]}
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					run(ctx, conn, func() {
						synctest.Wait()
						conn.broken.Store(true)
						client.Link.Expire()
					})
					require.LessOrEqual(t, conn.calls.Load(), int64(100))
				})
			})
		}
	}
}

func TestALongOutageDoesNotDelayTheReturnOfAMemberWhoseRequestsGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := zkrecipes.RetryPolicy{MaxDelay: 50 * time.Millisecond, GiveUpAfter: 100 * time.Millisecond}
		client := zkrecipestest.Connect(t, zkrecipes.WithRetryPolicy(policy))
		o := observer{group.New(client.Server.Connect(t), path), t}
		join(t, client, "a", "1")
		for range 5 {
			client.Link.Refuse()
			client.Link.Expire()
			time.Sleep(time.Minute)
			require.Empty(t, o.sees())
			client.Link.Heal()
			time.Sleep(time.Second)
			require.Equal(t, "a=1", o.sees())
		}
	})
}
