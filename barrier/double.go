package barrier

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// MaxSize is the most members that a round can have, as one transaction admits them all.
const MaxSize = 4000

var (
	// ErrMismatch says that the path is in use by members with another size.
	ErrMismatch = zkconn.NewError("the barrier's members disagree about its size", zkconn.Fatal)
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
	round *round // from a successful Enter until Leave has seen everyone go
}

// round is a member's admission.
type round struct {
	node        *zkrecipes.OwnedNode
	first, last int64 // sequence numbers
	zxid        int64
	leaving     bool
	lost        bool
}

// NewDouble returns a member of the barrier at path, whose rounds have size
// members. It does no I/O.
func NewDouble(conn zkrecipes.Conn, path string, size int) *Double {
	return &Double{conn: conn, path: path, size: size}
}

// Enter waits until the member's round is full. After an error it is not a member.
func (d *Double) Enter(ctx context.Context) error { return zkconn.Named("enter", d.path, d.enter(ctx)) }

func (d *Double) enter(ctx context.Context) (err error) {
	if d.size < 1 || d.size > MaxSize {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "the size must be from 1 to %d, not %d", MaxSize, d.size)
	}
	if !d.busy.TryLock() {
		return ErrEntered
	}
	defer d.busy.Unlock()
	if d.round != nil && !d.round.leaving {
		return ErrEntered
	}
	d.round, err = waitline.Contend(ctx, d.conn, func(session *zkrecipes.Session) (*round, error) { return d.queue(ctx, session) })
	return err
}

// Leave gives up the member's place and waits until the rest of its round have
// left or died. If ctx ends first, the member has left all the same: it may call
// Leave again to go on waiting, or Enter for the next round.
func (d *Double) Leave(ctx context.Context) error { return zkconn.Named("leave", d.path, d.leave(ctx)) }

func (d *Double) leave(ctx context.Context) error {
	if !d.busy.TryLock() {
		return zkconn.Because(ErrNotEntered, "another call is in progress")
	}
	defer d.busy.Unlock()
	r := d.round
	if r == nil {
		return ErrNotEntered
	}
	err := d.conn.Release(ctx, r.node)
	if !r.leaving {
		r.leaving, r.lost = true, r.node.Session().Context().Err() != nil
	}
	if err == nil {
		err = d.awaitOthers(ctx, r)
	}
	if err != nil {
		return err
	}
	d.round = nil
	if r.lost {
		return zkconn.Because(zkrecipes.ErrLost, "the session ended inside the barrier, so the others may not have waited")
	}
	return nil
}

// awaitOthers watches one member at a time: the last to come, as likely the last to go.
func (d *Double) awaitOthers(ctx context.Context, r *round) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for {
		members, err := d.list(ctx)
		if err != nil {
			return err
		}
		members = slices.DeleteFunc(members, func(m member) bool { return m.size != d.size || m.number < r.first || m.number > r.last })
		if len(members) == 0 {
			return nil
		}
		nodes, err := d.read(ctx, d.query(members[len(members)-1]).Watched(watcher))
		switch {
		case errors.Is(err, zkrecipes.ErrNoNode):
			continue
		case err != nil:
			return err
		case nodes[0].Stat.Czxid > r.zxid:
			return nil // the directory was emptied and made anew, and its numbers with it
		}
		if err := watcher.Wait(ctx); err != nil {
			return err
		}
	}
}
