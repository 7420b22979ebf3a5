package waitline

import (
	"context"
	"fmt"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// WriteHold is what [Line.Downgrade] needs of a lock.Hold.
type WriteHold interface {
	Token() int64
	Guard() zkrecipes.Op
	Release(ctx context.Context) error
}

// Downgrade turns a writer's hold in the same directory into a hold of this line
// without letting anyone in between: the new node takes the old one's number, and
// exists before the old one goes. On an error, the old hold stands as it was.
func (l *Line) Downgrade(ctx context.Context, write WriteHold) (*Hold, error) {
	if err := l.Check(); err != nil {
		return nil, zkconn.Named("downgrade", l.Dir, err)
	}
	return l.traced(ctx, func(ctx context.Context) (*Hold, error) { return l.downgrade(ctx, write) })
}

func (l *Line) downgrade(ctx context.Context, write WriteHold) (*Hold, error) {
	guard := write.Guard()
	name := zpath.Base(guard.Path)
	marker, sequence, _ := parseName(name)
	if guard.Node == nil || marker != Writer || guard.Path != l.pathOf(name) {
		return nil, zkconn.Named("downgrade", l.Dir, zkconn.Because(zkrecipes.ErrInvalidArgument, "that is not a write hold of this lock"))
	}
	// A release that came between here and the end would tell the next writer that
	// nothing is ahead, while the new node is. One that came earlier fails the guard.
	guard.Node.AnnounceRelease("")
	session := guard.Node.Session()
	path := l.pathOf(fmt.Sprintf("%s%0*d", contenderName(session, l.Marker), sequenceDigits, sequence))
	commit, err := l.Conn.Write(ctx, zkrecipes.Txn{
		Ops:        []zkrecipes.Op{guard, zkrecipes.CreateOp(path, l.Data, zkrecipes.WithMode(zkrecipes.Ephemeral))},
		Then:       []zkrecipes.Query{zkrecipes.ChildrenQuery(l.Dir)},
		Session:    session,
		Repeatable: true,
	})
	if err != nil {
		return nil, err
	}
	created := commit.Results[1]
	read, err := l.takeOver(ctx, guard.Node, created, commit.Reads[0])
	if err != nil {
		_ = l.Conn.Release(ctx, created.Node)
		return nil, zkconn.Named("downgrade", l.Dir, err)
	}
	read.token = write.Token()
	_ = write.Release(ctx) // it goes on in the background if ctx ends
	return read, nil
}

func (l *Line) takeOver(ctx context.Context, old *zkrecipes.OwnedNode, created, children zkrecipes.Result) (*Hold, error) {
	if children.Err != nil {
		return nil, children.Err
	}
	if created.Node == nil {
		return nil, zkrecipes.ErrLost
	}
	// Waiters of this session must see the new node before the old one is vacated.
	// The listing stays shared while that node stands: a writer may have joined and
	// listed before us, and get to look only afterwards, when the old node is gone.
	shared, unshare := shareListing(old)
	go func() {
		<-created.Node.Gone()
		unshare()
	}()
	shared.observe(old.Session(), children)
	if old.Vacated() || !slices.Contains(children.Children, zpath.Base(created.Path)) {
		return nil, zkrecipes.ErrLost
	}
	return l.Grant(ctx, created.Node, created.Path, zkrecipes.RemoveOnLoss)
}
