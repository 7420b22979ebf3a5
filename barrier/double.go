package barrier

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cancelled"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// MaxSize is the most members that a round can have, as one transaction admits them all.
const MaxSize = 4000

var (
	// ErrMismatch says that the path is in use by members with another size, or
	// has a persistent node with a member's name, or that a gate's node has data.
	ErrMismatch = zkconn.NewError("the barrier's path is in use under other rules", zkconn.Fatal)
	// ErrBroken says that everyone is out of the round, but that another member
	// died, was cut off or withdrew instead of calling Leave. It matches zkrecipes.ErrLost.
	ErrBroken = zkconn.Because(zkrecipes.ErrLost, "a member of the round did not finish")
	// ErrEntered says that the member is inside already, or busy with another call.
	ErrEntered = zkconn.NewError("the member has entered already", zkconn.State)
	// ErrNotEntered says that the member has no round to leave.
	ErrNotEntered = zkconn.NewError("the member has not entered", zkconn.State)
)

// Double is one member of a double barrier. It calls Enter and Leave in turn,
// for any number of rounds. Each goroutine that takes part needs its own.
type Double struct {
	conn zkrecipes.Conn
	path string
	size int

	busy  sync.Mutex
	round atomic.Pointer[round] // from a successful Enter until Leave has seen everyone go
}

// NewDouble returns a member of the barrier at path, whose rounds have size
// members. It does no I/O.
func NewDouble(conn zkrecipes.Conn, path string, size int) *Double {
	return &Double{conn: conn, path: path, size: size}
}

// Enter waits until the member's round is full. After an error it is not a member.
func (d *Double) Enter(ctx context.Context) error { return zkconn.Named("enter", d.path, d.enter(ctx)) }

func (d *Double) enter(ctx context.Context) error {
	if d.size < 1 || d.size > MaxSize {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "the size must be from 1 to %d, not %d", MaxSize, d.size)
	}
	if err := args.Check(d.conn, d.path); err != nil {
		return err
	}
	idle := d.busy.TryLock()
	if !idle {
		return ErrEntered
	}
	defer d.busy.Unlock()
	if last := d.round.Load(); last != nil {
		if !last.leaveCalled {
			return ErrEntered
		}
		if err := await(ctx, last.left); err != nil {
			return err
		}
		last.abandon()
	}
	r, err := waitline.Contend(ctx, d.conn, func(session *zkrecipes.Session) (*round, error) { return d.queue(ctx, session) })
	d.round.Store(r)
	return err
}

// Context is for the member's work between Enter and Leave. If the member is cut
// off, it ends with cause zkrecipes.ErrLost before the others can stop waiting for
// it. Outside a round it has ended.
func (d *Double) Context() context.Context {
	if r := d.round.Load(); r != nil {
		return r.held
	}
	return cancelled.Context(context.Background(), ErrNotEntered)
}

// Leave gives up the member's place and waits until the rest of its round are out.
// It returns [ErrBroken] if one of them did not finish, and zkrecipes.ErrLost if
// this one was cut off. If ctx ends first, the member has left all the same: it may
// call Leave again to go on waiting, or Enter for the next round.
func (d *Double) Leave(ctx context.Context) error { return zkconn.Named("leave", d.path, d.leave(ctx)) }

func (d *Double) leave(ctx context.Context) error {
	idle := d.busy.TryLock()
	if !idle {
		return zkconn.Because(ErrNotEntered, "another call is in progress")
	}
	defer d.busy.Unlock()
	r := d.round.Load()
	if r == nil {
		return ErrNotEntered
	}
	r.leaveCalled = true
	r.leave()
	if err := await(ctx, r.over); err != nil {
		return err
	}
	d.round.Store(nil)
	return r.outcome
}

// awaitOthers watches one member at a time: the last to come, as likely the last
// to go. It returns the tally as it was right behind the final listing.
func (d *Double) awaitOthers(ctx context.Context, r *round) (tally zkrecipes.Result, err error) {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for {
		results, err := d.conn.Read(ctx, zkrecipes.ChildrenQuery(d.path), zkrecipes.DataQuery(d.tallyPath(r.id)))
		if err != nil {
			return tally, err
		}
		tally = results[1]
		members, err := membersOf(results[0])
		members = slices.DeleteFunc(members, func(m member) bool { return m.size != d.size || m.number < r.first || m.number > r.last })
		if len(members) == 0 {
			return tally, err
		}
		nodes, err := d.read(ctx, d.query(members[len(members)-1]).Watched(watcher))
		switch {
		case errors.Is(err, zkrecipes.ErrNoNode):
			continue
		case err != nil:
			return tally, err
		case nodes[0].Stat.Czxid > r.zxid:
			return tally, nil // the directory was emptied and made anew, and its numbers with it
		}
		if err := watcher.Wait(ctx); err != nil {
			return tally, err
		}
	}
}
