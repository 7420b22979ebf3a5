package barrier

import (
	"context"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/renumber"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// withdrawalGrace is how long a failed Enter waits to see its node go, so that
// whoever comes next does not count it. After that it goes in the background.
const withdrawalGrace = 250 * time.Millisecond

// queue joins the line once and waits to be admitted.
func (d *Double) queue(ctx context.Context, session *zkrecipes.Session) (*round, error) {
	dir := renumber.Dir{Conn: d.conn, Path: d.path, Ours: isOurs, Occupied: d.evictWaiting}
	created, listing, err := dir.Join(ctx, session, namePrefix(d.size, session.Name()), nil)
	if err != nil {
		return nil, err
	}
	r, err := d.awaitRound(ctx, created, listing)
	if err == nil {
		err = d.begin(ctx, r)
	}
	if err != nil {
		d.withdraw(ctx, created.Node)
		return nil, err
	}
	return r, nil
}

func (d *Double) awaitRound(ctx context.Context, created, listing zkrecipes.Result) (*round, error) {
	self, _ := parseMember(zpath.Base(created.Path))
	members, err := membersOf(listing)
	var pacer retry.Pacer
	for err == nil {
		var admitted *round
		admitted, err = d.advance(ctx, created.Node, self, members)
		if admitted != nil {
			if admitted.id == created.Node.Token() {
				d.sweepTallies(ctx, listing.Children, spareTallies)
			}
			return admitted, nil
		}
		if err == nil || retry.Is(err, retry.Conflict) {
			pacer.Record(err)
			_ = pacer.Wait(ctx) // the listing reports an ended context
			members, err = d.list(ctx)
		}
	}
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
		return nil, zkconn.Because(ErrMismatch, "the size is %d here and %d in %s", d.size, oldest.size, oldest.name)
	}
	line := slices.DeleteFunc(members[:place+1], func(m member) bool { return m.size != d.size })
	if len(line) < d.size {
		if err := d.checkHead(ctx, line); err != nil {
			return nil, err
		}
		return d.awaitAdmission(ctx, node, self)
	}
	// The window is the round that would end with us, and the member before it.
	window, group := line[max(len(line)-d.size-1, 0):], line[len(line)-d.size:]
	nodes, err := d.read(ctx, d.queries(window, nil)...)
	switch {
	case err != nil:
		return nil, err
	case len(window) > len(group) && waits(nodes[0]):
		return nil, d.awaitChange(ctx, window)
	case waits(nodes[len(window)-len(group)]):
		if err := d.admit(ctx, node, group); err != nil {
			return nil, err
		}
	}
	return d.awaitAdmission(ctx, node, self)
}

// admit fails as a whole if one of the group has gone, or is in another round.
func (d *Double) admit(ctx context.Context, admitter *zkrecipes.OwnedNode, group []member) error {
	admitted := admission{first: group[0].number, last: group[len(group)-1].number, id: admitter.Token()}
	for _, m := range group {
		if m.reportsToTally() {
			admitted.counted++
		}
	}
	data := admitted.encode()
	var ops []zkrecipes.Op
	for _, m := range group {
		ops = append(ops, zkrecipes.SetOp(d.pathOf(m), data, waitingVersion))
	}
	_, err := d.conn.Write(ctx, zkrecipes.Txn{Ops: append(ops, d.createTally(admitted.id)...), Session: admitter.Session(), Repeatable: true})
	return err
}

// checkHead lets the second in line find a persistent node at its head. The
// member that fills the round would, but that one may be a long time coming.
func (d *Double) checkHead(ctx context.Context, line []member) error {
	if len(line) != 2 {
		return nil
	}
	_, err := d.read(ctx, d.query(line[0]))
	return err
}

// awaitChange returns when one of the members may have stopped waiting.
func (d *Double) awaitChange(ctx context.Context, members []member) error {
	watcher := zkrecipes.NewWatcher()
	defer watcher.Close()
	nodes, err := d.read(ctx, d.queries(members, watcher)...)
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
			admitted, ok := parseAdmission(own.Data)
			if !ok {
				return nil, waitline.ErrPlaceLost // someone else wrote to it, so it can never be admitted
			}
			return &round{admission: admitted, node: node, path: own.Path, zxid: own.Stat.Mzxid}, nil
		}
		if err := watcher.Wait(ctx); err != nil {
			return nil, err
		}
		if node.Session().Context().Err() != nil {
			return nil, waitline.ErrPlaceLost
		}
	}
}
