package pubsub

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const maxNameBytes = 255

// A plain 0 is from before any log, so nothing was missed. Two other places have
// that offset too, and are spelled so that earlier releases still read it.
const (
	startOfLog = "00"  // which existed when this was written
	afterPurge = "000" // the subscriber has yet to hear that its log is gone
)

// purgedLog is no log's time of creation, so a cursor in it starts with a gap.
const purgedLog = -1

// bookmark is a named subscriber's stored offset.
//
// Offsets start again when the log is deleted. So a write of one checks the id
// of its log, and one that is older than the log stands for the log's start.
// The node's versions start again with the node. So whoever creates one moves the
// log's signal, which sends the other names to look at theirs before they commit.
type bookmark struct {
	log  *seglog.Log
	path string

	mu      sync.Mutex
	view    seglog.View
	created int64 // the node's czxid
	version int32
	doubts  []commit // written over that version, with an unknown outcome
}

// commit is what was written for a place.
type commit struct {
	place seglog.Place
	data  string
}

// commitOf spells a purged place with one more zero than those in doubt, so that the node tells which applied.
func (b *bookmark) commitOf(place seglog.Place) commit {
	if place.Created == b.view.Created() {
		return commit{place, string(b.format(place.Position))}
	}
	// The message's log is gone, and nothing of the next is handled.
	c := commit{place, afterPurge}
	for slices.ContainsFunc(b.doubts, func(d commit) bool { return d.data == c.data && d.place != place }) {
		c.data += "0"
	}
	return c
}

// applied returns the commit in doubt that the node shows. Of two with the same
// offset in different logs, it is the later one whose log had begun.
func (b *bookmark) applied(node zkrecipes.Result) (commit, bool) {
	for _, c := range slices.Backward(b.doubts) {
		if node.Stat.Version == b.version+1 && c.data == string(node.Data) && c.place.Created < node.Stat.Mzxid {
			return c, true
		}
	}
	return commit{}, false
}

func (s *store) subscribersDir() string { return seglog.Below(s.path, "subscribers") }

func (s *store) bookmark(name string) (*bookmark, error) {
	if name == "" || len(name) > maxNameBytes {
		return nil, invalid("a subscriber's name needs 1 to %d bytes, not %d", maxNameBytes, len(name))
	}
	return &bookmark{log: &s.log, path: seglog.Below(s.subscribersDir(), zpath.Escape(name))}, nil
}

// placeOf returns where a bookmark's node points. That is in no log if it is older than the present one.
func placeOf(node zkrecipes.Result, log *seglog.View) (seglog.Place, error) {
	text := strings.Trim(string(node.Data), " \t\r\n\ufeff")
	offset, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return seglog.Place{}, zkconn.Because(seglog.ErrForeign, "%s does not hold an offset", node.Path)
	}
	older := node.Stat.Mzxid < log.Created()
	if offset == 0 && strings.HasPrefix(text, afterPurge) || text == startOfLog && (older || !log.Exists()) {
		return seglog.Place{Created: purgedLog}, nil
	}
	if older {
		return seglog.Place{Position: seglog.Position(offset)}, nil
	}
	return seglog.Place{Position: seglog.Position(offset), Created: log.Created()}, nil
}

// open stores a new name's start at once, so that it misses nothing if it stops before its first commit.
func (b *bookmark) open(ctx context.Context, locate func(context.Context, *seglog.Survey) (seglog.Position, error)) (seglog.Place, error) {
	return retry.Value(ctx, retry.Conflict|retry.InDoubt, func() (seglog.Place, error) {
		node, err := b.read(ctx)
		if errors.Is(err, zkrecipes.ErrNoNode) {
			node, err = b.create(ctx, locate)
		}
		if err != nil {
			return seglog.Place{}, err
		}
		b.created, b.version = node.Stat.Czxid, node.Stat.Version
		return placeOf(node, &b.view)
	})
}

func (b *bookmark) create(ctx context.Context, locate func(context.Context, *seglog.Survey) (seglog.Position, error)) (zkrecipes.Result, error) {
	topic, err := b.view.Survey(ctx)
	if err != nil {
		return zkrecipes.Result{}, err
	}
	from, err := locate(ctx, &topic)
	if err != nil {
		return zkrecipes.Result{}, err
	}
	ops := []zkrecipes.Op{zkrecipes.CreateOp(b.path, b.format(from), zkrecipes.WithParents())}
	if b.view.Exists() {
		ops = append(ops, zkrecipes.SetOp(b.view.ID, nil, zkrecipes.AnyVersion))
	}
	if err := b.write(ctx, ops...); err != nil {
		return zkrecipes.Result{}, err
	}
	return b.read(ctx)
}

func (b *bookmark) sameLog() []zkrecipes.Op {
	if !b.view.Exists() {
		return nil
	}
	return []zkrecipes.Op{b.view.CheckSignal()}
}

func (b *bookmark) move(ctx context.Context, place seglog.Place, ops []zkrecipes.Op) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if place.Created > b.view.Created() {
		if _, err := b.reread(ctx); err != nil {
			return err
		}
	}
	for {
		to, log := b.commitOf(place), b.view
		err := b.write(ctx, slices.Concat(ops, zkrecipes.SwapOps(b.path, []byte(to.data), b.version), b.sameLog())...)
		failure, named := errors.AsType[*zkrecipes.Error](err)
		switch {
		case err == nil:
			b.version, b.doubts = b.version+1, nil
			return nil
		case retry.Is(err, retry.InDoubt):
			if !slices.Contains(b.doubts, to) {
				b.doubts = append(b.doubts, to)
			}
			return err
		case !zkrecipes.IsState(err) || len(b.doubts) == 0 && (!named || failure.Path != log.ID):
			return err
		}
		// The commit may have tripped on an earlier one of ours that did apply, or on the log.
		node, readErr := b.reread(ctx)
		if readErr != nil {
			return readErr
		}
		earlier, applied := b.applied(node)
		switch {
		case applied:
			b.version, b.doubts = node.Stat.Version, nil
			if earlier.place == place {
				return nil
			}
		case b.view.ID == log.ID && b.view.Signal == log.Signal:
			return err
		}
	}
}

// reread refuses a node that has been deleted and made again, whose versions are another subscription's.
func (b *bookmark) reread(ctx context.Context) (zkrecipes.Result, error) {
	before := b.view
	node, err := b.read(ctx)
	if err == nil && node.Stat.Czxid != b.created {
		err = zkconn.Named("commit", b.path, zkrecipes.ErrBadVersion)
	}
	if err != nil {
		b.view = before
	}
	return node, err
}

// read returns the node, and keeps the log as it was just before.
func (b *bookmark) read(ctx context.Context) (zkrecipes.Result, error) {
	if err := b.log.Sync(ctx); err != nil {
		return zkrecipes.Result{}, err
	}
	views, results, err := seglog.Identify(ctx, []*seglog.Log{b.log}, zkrecipes.DataQuery(b.path))
	if err != nil {
		return zkrecipes.Result{}, err
	}
	b.view = views[0]
	return results[0], results[0].Err
}

// delete leaves a node alone that holds no offset.
func (b *bookmark) delete(ctx context.Context) error {
	return retry.Do(ctx, retry.Conflict, func() error {
		node, err := b.read(ctx)
		if errors.Is(err, zkrecipes.ErrNoNode) && ctx.Err() == nil {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := placeOf(node, &b.view); err != nil {
			return err
		}
		if node.Stat.NumChildren > 0 {
			return zkconn.Because(seglog.ErrForeign, "%s has children", b.path)
		}
		return b.write(ctx, zkrecipes.DeleteOp(b.path, node.Stat.Version))
	})
}

func (b *bookmark) write(ctx context.Context, ops ...zkrecipes.Op) error {
	_, err := b.log.Conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true})
	return err
}

func (b *bookmark) format(p seglog.Position) []byte {
	if p == 0 && b.view.Exists() {
		return []byte(startOfLog)
	}
	return strconv.AppendInt(nil, int64(p), 10)
}
