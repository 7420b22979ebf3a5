// Package barrier makes processes wait for each other: a [Gate] until someone
// opens it, and a [Double] barrier until enough have arrived or all have finished.
//
// # Guarantees
//
// Nobody passes on a connection event or a change of data; only the state of the
// nodes counts. A double barrier lets members in by rounds of exactly its size,
// in order of arrival. A surplus member waits for the next round, which starts
// when it is full, even if an earlier one is still inside. A path serves any
// number of rounds.
//
// # Nodes
//
// A gate is closed while its persistent node exists, as with Curator's
// DistributedBarrier. Each member of a double barrier is an ephemeral sequential
// child of the path, named member-<size>-<session>.2-<sequence>. One transaction
// admits a round, by writing its range of sequence numbers into each member's
// node, and creates the container member-tally-<id>, which counts those who leave.
// A missing path is created as a container. Other children are ignored, and the
// path's data is never written.
//
// # Failure
//
// Waiting goes on across reconnects and sessions. A member whose session ends
// while it waits joins again at the end of the line. One that is cut off inside
// sees [Double.Context] end before the others stop waiting for it. Its own Leave
// returns zkrecipes.ErrLost, and theirs [ErrBroken].
package barrier

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/keep"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Gate holds back all who wait while it is set. It is safe for many goroutines.
type Gate struct {
	conn zkrecipes.Conn
	path string
}

// New returns the gate at path. It does no I/O.
func New(conn zkrecipes.Conn, path string) *Gate { return &Gate{conn: conn, path: path} }

// Set closes the gate, if it is open. It stays closed when the client goes away.
func (g *Gate) Set(ctx context.Context) error {
	return zkconn.Named("close gate", g.path, retry.Do(ctx, retry.Conflict, func() error {
		node, closed, err := g.read(ctx)
		switch {
		case err != nil:
			return err
		case closed:
			// If it is a lock's directory, the server's sweep would open the gate.
			return keep.Before(ctx, g.conn, g.path, node.Stat)
		}
		return g.write(ctx, zkrecipes.CreateOp(g.path, nil, zkrecipes.WithParents()))
	}))
}

// Remove opens the gate, if it is closed.
func (g *Gate) Remove(ctx context.Context) error {
	var notEmpty error // a conflict that reading again does not cure
	err := retry.Do(ctx, retry.Conflict, func() error {
		node, closed, err := g.read(ctx)
		if !closed {
			return err
		}
		err = g.write(ctx, zkrecipes.DeleteOp(g.path, node.Stat.Version))
		if errors.Is(err, zkrecipes.ErrNotEmpty) {
			notEmpty = err
			return nil
		}
		// The gate was open for a moment, and whoever has closed it since meant to.
		if errors.Is(err, zkrecipes.ErrNoNode) {
			return nil
		}
		return err
	})
	return zkconn.Named("open gate", g.path, cmp.Or(err, notEmpty))
}

// read refuses a node with someone's data, which opening the gate would delete.
// Curator puts its host's address into every node.
func (g *Gate) read(ctx context.Context) (node zkrecipes.Result, closed bool, err error) {
	if err := args.Check(g.conn, g.path); err != nil {
		return node, false, err
	}
	results, err := g.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(g.path))
	if err != nil {
		return node, false, err
	}
	node = results[1]
	if errors.Is(node.Err, zkrecipes.ErrNoNode) {
		return node, false, nil
	}
	if _, notAddress := netip.ParseAddr(string(node.Data)); len(node.Data) > 0 && notAddress != nil {
		return node, false, zkconn.Because(ErrMismatch, "the node has %d bytes of data that no gate wrote; clear them, or use another path", len(node.Data))
	}
	return node, node.Err == nil, node.Err
}

func (g *Gate) write(ctx context.Context, op zkrecipes.Op) error {
	_, err := g.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{op}, AnySession: true})
	return err
}

// Wait returns once the gate is open, or has been since the wait began, however briefly.
func (g *Gate) Wait(ctx context.Context) error {
	if err := args.Check(g.conn, g.path); err != nil {
		return zkconn.Named("wait", g.path, err)
	}
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for closedAt := int64(-1); ; {
		// Without the sync, a lagging server could miss a Set that has returned.
		results, err := g.conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(g.path).Watched(watcher))
		if err != nil {
			return err
		}
		switch node := results[1]; {
		case errors.Is(node.Err, zkrecipes.ErrNoNode):
			return nil
		case node.Err != nil:
			return node.Err
		case closedAt < 0:
			closedAt = node.Stat.Czxid
		case node.Stat.Czxid > closedAt:
			return nil
		}
		if err := watcher.Wait(ctx); err != nil {
			return zkconn.Named("wait", g.path, err)
		}
	}
}
