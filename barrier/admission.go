package barrier

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	roundFormat = "%d %d"
	// withdrawalGrace is how long a failed Enter waits to see its node go, so that
	// whoever comes next does not count it. After that it goes in the background.
	withdrawalGrace = 250 * time.Millisecond
)

// queue joins the line once and waits to be admitted.
func (d *Double) queue(ctx context.Context, session *zkrecipes.Session) (*round, error) {
	dir := renumber.Dir{Conn: d.conn, Path: d.path, Ours: isMember, Occupied: d.evictWaiting}
	created, listing, err := dir.Join(ctx, session, namePrefix(d.size, session.Name()), nil)
	if err != nil {
		return nil, err
	}
	self, _ := parseMember(zpath.Base(created.Path))
	members, err := membersOf(listing)
	var pacer retry.Pacer
	for err == nil {
		var admitted *round
		admitted, err = d.advance(ctx, created.Node, self, members)
		if admitted != nil {
			return admitted, nil
		}
		if err == nil || retry.Is(err, retry.Conflict) {
			pacer.Record(err)
			_ = pacer.Wait(ctx) // the listing reports an ended context
			members, err = d.list(ctx)
		}
	}
	d.withdraw(ctx, created.Node)
	return nil, err
}

func (d *Double) withdraw(ctx context.Context, node *zkrecipes.OwnedNode) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawalGrace)
	defer cancel()
	_ = d.conn.Release(ctx, node) // it goes on by itself
}

// advance acts on one listing. Without a round or a lasting error, list again.
//
// Admission goes strictly in order, so the members that wait are the end of the
// line. The one who finds exactly a round's worth waiting, counting from itself
// to the front, admits them. One with fewer never will have more, and only
// watches its own node. One with more watches those whose fate could make it so.
func (d *Double) advance(ctx context.Context, node *zkrecipes.OwnedNode, self member, members []member) (*round, error) {
	place := slices.Index(members, self)
	if place < 0 || node.Session().Context().Err() != nil {
		return nil, waitline.ErrPlaceLost
	}
	if oldest := members[0]; oldest.size != d.size {
		return nil, zkconn.Because(ErrMismatch, "%d here and %d in %s", d.size, oldest.size, oldest.name)
	}
	line := slices.DeleteFunc(members[:place+1], func(m member) bool { return m.size != d.size })
	if len(line) < d.size {
		return d.awaitAdmission(ctx, node, self)
	}
	// The window is the round that would end with us, and the member before it.
	window, group := line[max(len(line)-d.size-1, 0):], line[len(line)-d.size:]
	front, err := d.read(ctx, d.query(window[0]), d.query(group[0]))
	switch {
	case err != nil:
		return nil, err
	case len(window) > len(group) && waits(front[0]):
		return nil, d.awaitChange(ctx, window)
	case waits(front[1]):
		if err := d.admit(ctx, node.Session(), group); err != nil {
			return nil, err
		}
	}
	return d.awaitAdmission(ctx, node, self)
}

// admit fails as a whole if one of the group has gone, or is in another round.
func (d *Double) admit(ctx context.Context, session *zkrecipes.Session, group []member) error {
	numbers := fmt.Appendf(nil, roundFormat, group[0].number, group[len(group)-1].number)
	ops := make([]zkrecipes.Op, len(group))
	for i, m := range group {
		ops[i] = zkrecipes.SetOp(d.pathOf(m), numbers, waitingVersion)
	}
	_, err := d.conn.Write(ctx, zkrecipes.Txn{Ops: ops, Session: session, Repeatable: true})
	return err
}

// awaitChange returns when one of the members may have stopped waiting.
func (d *Double) awaitChange(ctx context.Context, members []member) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	queries := make([]zkrecipes.Query, len(members))
	for i, m := range members {
		queries[i] = d.query(m).Watched(watcher)
	}
	nodes, err := d.read(ctx, queries...)
	if err != nil || !waits(nodes[0]) {
		return err
	}
	return watcher.Wait(ctx)
}

func (d *Double) awaitAdmission(ctx context.Context, node *zkrecipes.OwnedNode, self member) (*round, error) {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	for {
		nodes, err := d.read(ctx, d.query(self).Watched(watcher))
		if err != nil {
			return nil, err
		}
		if own := nodes[0]; !waits(own) {
			r := &round{node: node, zxid: own.Stat.Mzxid}
			if _, err := fmt.Sscanf(string(own.Data), roundFormat, &r.first, &r.last); err != nil {
				return nil, waitline.ErrPlaceLost // someone else wrote to it, so it can never be admitted
			}
			return r, nil
		}
		if err := watcher.Wait(ctx); err != nil {
			return nil, err
		}
		if node.Session().Context().Err() != nil {
			return nil, waitline.ErrPlaceLost
		}
	}
}
