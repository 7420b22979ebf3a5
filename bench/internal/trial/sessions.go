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

// Clients opens the trial's sessions and returns the client of each caller.
func (t *Trial) Clients(ctx context.Context) ([]*zkrecipes.Client, error) {
	return openSessions(t, func() (*zkrecipes.Client, func(), error) {
		client, err := t.Connect(ctx)
		return client, func() { _ = client.Close() }, err
	})
}

// StockConns opens the trial's sessions on the stock driver and returns the
// connection of each caller. They close when ctx ends, as their calls take none.
func (t *Trial) StockConns(ctx context.Context) ([]*zk.Conn, error) {
	return openSessions(t, func() (*zk.Conn, func(), error) {
		conn, err := realzk.DialStock(ctx, t.Servers)
		if err != nil {
			return nil, nil, err
		}
		context.AfterFunc(ctx, conn.Close)
		return conn, conn.Close, nil
	})
}

// openSessions deals the sessions out in turn: caller i has session i % Sessions.
func openSessions[S any](t *Trial, open func() (session S, closeSession func(), err error)) ([]S, error) {
	var closers []func()
	t.Cleanup(func() {
		var closing sync.WaitGroup
		for _, closeSession := range closers {
			closing.Go(closeSession)
		}
		closing.Wait()
	})
	var sessions []S
	for range t.Sessions {
		session, closeSession, err := open()
		if err != nil {
			return nil, err
		}
		sessions, closers = append(sessions, session), append(closers, closeSession)
	}
	return slices.Repeat(sessions, t.Callers), nil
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
