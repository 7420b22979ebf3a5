package trial

import (
	"context"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

const batchSize = 500

// OpenACL lets anyone do anything.
var OpenACL = zk.WorldACL(zk.PermAll)

// Connect opens one session of ours, which the caller closes.
func (t *Trial) Connect(ctx context.Context) (*zkrecipes.Client, error) {
	return zkrecipes.Connect(ctx, t.Servers, zkrecipes.WithSessionTimeout(realzk.StockSessionTimeout))
}

// Clients opens the trial's sessions and returns the client of each caller. As
// on every side, a session has written once before the clock starts.
func (t *Trial) Clients(ctx context.Context) ([]*zkrecipes.Client, error) {
	return OpenSessions(ctx, t, func() (*zkrecipes.Client, func(), error) {
		client, err := t.Connect(ctx)
		if err != nil {
			return nil, nil, err
		}
		return client, func() { _ = client.Close() }, t.Warm(ctx, client)
	})
}

// Warm makes a session's first write, which costs more than the others.
func (t *Trial) Warm(ctx context.Context, client *zkrecipes.Client) error {
	node, err := client.Create(ctx, t.Path+"-warm-", nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential))
	if err != nil {
		return err
	}
	return client.Delete(ctx, node, zkrecipes.AnyVersion)
}

// StockConns opens the trial's sessions on the stock driver and returns the
// connection of each caller. They close when ctx ends, as their calls take none.
func (t *Trial) StockConns(ctx context.Context) ([]*zk.Conn, error) {
	return OpenSessions(ctx, t, func() (*zk.Conn, func(), error) {
		conn, err := realzk.DialStock(ctx, t.Servers)
		if err != nil {
			return nil, nil, err
		}
		context.AfterFunc(ctx, conn.Close)
		node, err := conn.Create(t.Path+"-warm-", nil, zk.FlagEphemeralSequential, OpenACL)
		if err == nil {
			err = conn.Delete(node, -1)
		}
		return conn, conn.Close, err
	})
}

// OpenSessions deals the sessions out in turn: caller i has session i % Sessions.
// Those that open gave a closeSession for are closed when the trial ends.
func OpenSessions[S any](ctx context.Context, t *Trial, open func() (session S, closeSession func(), err error)) ([]S, error) {
	const atOnce = 16 // well within a server's backlog of connections
	sessions, closers := make([]S, t.Sessions), make([]func(), t.Sessions)
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, closeSession := range closers {
			if closeSession != nil {
				closing.Go(closeSession)
			}
		}
		closing.Wait()
	})
	err := Each(ctx, t.Sessions, atOnce, func(_ context.Context, i int) (err error) {
		sessions[i], closers[i], err = open()
		return err
	})
	return slices.Repeat(sessions, t.Callers), err
}

// Populate gives the trial's path Size sequential children, whose payloads count from 0.
func (t *Trial) Populate(ctx context.Context, prefix string) error {
	conn, err := realzk.DialStock(ctx, t.Servers)
	if err != nil {
		return err
	}
	defer conn.Close()
	creates := make([]any, t.Size)
	for i := range creates {
		creates[i] = &zk.CreateRequest{Path: t.Path + "/" + prefix, Data: Payload(int64(i)), Acl: OpenACL, Flags: zk.FlagSequence}
	}
	for batch := range slices.Chunk(creates, batchSize) {
		if _, err := conn.Multi(batch...); err != nil {
			return err
		}
	}
	return nil
}
