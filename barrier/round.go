package barrier

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// admission is what the admitting member writes into the nodes of a round.
type admission struct {
	first, last int64 // sequence numbers
	counted     int   // how many of the members report to the tally
	id          int64 // of the tally
}

func (a admission) encode() []byte {
	return fmt.Appendf(nil, "%d %d %d %x", a.first, a.last, a.counted, a.id)
}

// parseAdmission also takes the two numbers of layout 1, which has no tally.
func parseAdmission(data []byte) (a admission, ok bool) {
	fields, _ := fmt.Sscanf(string(data), "%d %d %d %x", &a.first, &a.last, &a.counted, &a.id)
	return a, fields == 2 || fields == 4
}

// round is one member's part in a round.
type round struct {
	admission
	node *zkrecipes.OwnedNode
	path string
	zxid int64 // of the admission
	held context.Context

	leaveCalled bool
	leaving     context.Context // ends with the first Leave, or the session
	leave       context.CancelFunc
	abandon     context.CancelFunc // stops the wait for the others
	pin         *zkrecipes.OwnedNode
	left        chan struct{} // closed when the member is out
	over        chan struct{} // closed when all are, and outcome is set
	outcome     error
}

// begin holds the member's node, which stays after a loss until the member leaves.
func (d *Double) begin(ctx context.Context, r *round) (err error) {
	r.held, err = d.conn.Hold(ctx, r.node, zkrecipes.KeepOnLoss)
	if err != nil {
		return err
	}
	r.leaving, r.leave = context.WithCancel(r.node.Session().Context())
	r.left, r.over = make(chan struct{}), make(chan struct{})
	ctx, r.abandon = context.WithCancel(context.WithoutCancel(ctx))
	go d.seeThrough(ctx, r)
	return nil
}

// seeThrough does the member's part from here on, so that it outlasts a Leave that stops waiting.
func (d *Double) seeThrough(ctx context.Context, r *round) {
	defer close(r.over)
	defer r.abandon()
	leaveErr := d.stay(r.node.Session().Context(), r)
	close(r.left)
	tally, err := retry.Value(ctx, retry.Unapplied, func() (zkrecipes.Result, error) { return d.awaitOthers(ctx, r) })
	r.outcome = cmp.Or(err, leaveErr, d.checkTally(r, tally))
	if r.pin != nil {
		_ = d.conn.Release(r.leaving, r.pin) // that context has ended, so this only starts the delete
	}
}

// stay returns when the member is out.
func (d *Double) stay(ctx context.Context, r *round) error {
	select {
	case <-r.leaving.Done():
	case <-time.After(zkconn.EvidenceLife):
		// A shorter round pins as it leaves, which saves a write. That is also the second try.
		_ = d.writePinned(ctx, r)
		<-r.leaving.Done()
	}
	guard := r.node.Guard()
	guard.Path = r.path
	err := d.writePinned(ctx, r, guard, zkrecipes.DeleteOp(r.path, zkrecipes.AnyVersion))
	releaseErr := retry.Do(ctx, retry.Outage, func() error { return d.conn.Release(ctx, r.node) })
	if r.node.Lost() || retry.Is(err, retry.Lost|retry.Interrupted) {
		return zkconn.Because(zkrecipes.ErrLost, "the member was cut off inside the barrier, so the others may not have waited")
	}
	return cmp.Or(err, releaseErr)
}

// writePinned pins the tally unless that is done. With the operations of a leave, it also counts that.
// In a round without a tally it does nothing, and the release is the leave.
func (d *Double) writePinned(ctx context.Context, r *round, leave ...zkrecipes.Op) error {
	if r.counted == 0 {
		return nil
	}
	ops, tally := leave, d.tallyPath(r.id)
	if r.pin == nil {
		pin := zpath.Join(tally, zpath.Base(r.path))
		ops = append(ops, zkrecipes.CreateOp(pin, nil, zkrecipes.WithMode(zkrecipes.Ephemeral), zkrecipes.WithContainerParent()))
	}
	if len(leave) > 0 {
		ops = append(ops, zkrecipes.SetOp(tally, nil, zkrecipes.AnyVersion))
	}
	txn := zkrecipes.Txn{Ops: ops, Session: r.node.Session(), Repeatable: len(leave) == 0}
	commit, err := retry.Value(ctx, retry.Outage, func() (zkrecipes.Commit, error) { return d.conn.Write(ctx, txn) })
	if err == nil && r.pin == nil {
		r.pin = commit.Results[len(leave)].Node
	}
	return err
}

func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
}
