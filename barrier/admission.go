package barrier

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	roundFormat = "%d %d"
	// withdrawalGrace is how long a failed Enter waits to see its node go, so that
	// whoever comes next does not count it. After that it goes in the background.
	withdrawalGrace = 250 * time.Millisecond
)

var errPlaceLost = errors.New("the member's node is gone")

// queue joins the line once and waits to be admitted.
func (d *Double) queue(ctx context.Context) (*round, error) {
	session, err := d.conn.Session(ctx)
	if err != nil {
		return nil, err
	}
	create := zkrecipes.CreateOp(zpath.Join(d.path, namePrefix(d.size, session.Name())), nil,
		zkrecipes.WithMode(zkrecipes.EphemeralSequential), zkrecipes.WithContainerParent())
	commit, err := d.conn.Write(ctx, zkrecipes.Txn{
		Ops: []zkrecipes.Op{create}, Then: []zkrecipes.Query{zkrecipes.ChildrenQuery(d.path)}, Session: session, Repeatable: true,
	})
	if errors.Is(err, zkrecipes.ErrNodeExists) {
		return nil, d.renumber(ctx, 0) // the server's number is stuck
	} else if err != nil {
		return nil, err
	}
	node := commit.Results[0].Node
	if node == nil {
		return nil, errPlaceLost
	}
	self, _ := parseMember(zpath.Base(node.Path()))
	if self.overflows() {
		d.withdraw(ctx, node)
		return nil, d.renumber(ctx, node.Zxid())
	}
	members, err := membersOf(commit.Reads[0])
	for err == nil {
		var admitted *round
		if admitted, err = d.advance(ctx, node, self, members); admitted != nil {
			return admitted, nil
		} else if err == nil || errors.Is(err, zkrecipes.ErrNoNode) || errors.Is(err, zkrecipes.ErrBadVersion) {
			members, err = d.list(ctx)
		}
	}
	d.withdraw(ctx, node)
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
		return nil, errPlaceLost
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
				return nil, errPlaceLost // someone else wrote to it, so it can never be admitted
			}
			return r, nil
		}
		if err := watcher.Wait(ctx); err != nil {
			return nil, err
		}
		if node.Session().Context().Err() != nil {
			return nil, errPlaceLost
		}
	}
}
