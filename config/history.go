package config

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// HistoryLength is how many values the history keeps.
	HistoryLength = 20

	historyFormat = "config history 1"
	idDigits      = 19
)

// WithHistory records the good values that this process sees, edits by hand
// included, in a child of the node. If the node holds a bad value at Open, the
// newest good one from there is in force, as it is in the running processes.
// See also [Config.History] and [Config.Rollback].
func WithHistory[T any]() Option[T] {
	return func(c *Config[T]) { c.history = &history{conn: c.conn, dir: zpath.Join(c.path, zpath.HistoryName)} }
}

// Revision is a value that was in force.
type Revision[T any] struct {
	// ID is the Mzxid that the node had with this value.
	ID int64
	// Time is when it was recorded, on the server's clock.
	Time time.Time
	// Value is zero if Err is set.
	Value T
	// Err matches [ErrInvalid] if this process's codec or validator refuses the value.
	Err error
}

// History returns the recorded values, newest first. It needs [WithHistory].
func (c *Config[T]) History(ctx context.Context) ([]Revision[T], error) {
	entries, err := c.history.entries(ctx)
	revisions := make([]Revision[T], len(entries))
	for i, e := range entries {
		revisions[i] = Revision[T]{ID: e.id, Time: e.recorded}
		revisions[i].Value, revisions[i].Err = c.decode(e.data)
	}
	return revisions, zkconn.Named("read history", c.path, err)
}

// Rollback stores the value of a revision again, whatever the node holds. To undo
// a bad push, pass the Stat.Mzxid of the state in force. It needs [WithHistory],
// and returns zkrecipes.ErrNoNode for a revision that is not kept.
func (c *Config[T]) Rollback(ctx context.Context, id int64) error { return c.Along().Rollback(ctx, id) }

// Rollback is [Config.Rollback] with the writer's operations.
func (w Writer[T]) Rollback(ctx context.Context, id int64) error {
	return zkconn.Named("roll back config", w.config.path, w.rollback(ctx, id))
}

func (w Writer[T]) rollback(ctx context.Context, id int64) error {
	w.config.record(ctx) // the value in force may be only a moment old
	entries, err := w.config.history.entries(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(entries, func(e entry) bool { return e.id == id })
	if i < 0 {
		return zkconn.Because(zkrecipes.ErrNoNode, "the history has no revision %d", id)
	}
	if _, err := w.config.decode(entries[i].data); err != nil {
		return err
	}
	return w.store(ctx, entries[i].data)
}

// resumeHistory checks the history's format, and takes the last good value from it if the node has a bad one.
func (c *Config[T]) resumeHistory(ctx context.Context) error {
	if c.rejected == nil {
		_, _, err := c.history.list(ctx)
		return err
	}
	entries, err := c.history.entries(ctx)
	for _, e := range entries {
		if value, err := c.decode(e.data); err == nil {
			c.good = snapshot[T]{State: State[T]{Value: value, Stat: zkrecipes.Stat{Mzxid: e.id}}, data: e.data}
			break
		}
	}
	return err
}

// startRecording records the value in force before it returns, and later ones in the background.
func (c *Config[T]) startRecording(ctx context.Context) {
	if c.history == nil {
		return
	}
	c.record(ctx)
	ctx, c.history.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.history.recording.Go(func() {
		for range c.follower.Watch(ctx) {
			c.record(ctx)
		}
	})
}

// record is no reason to fail its caller: other processes record the value too.
func (c *Config[T]) record(ctx context.Context) {
	current := c.follower.Get()
	if c.history == nil || current.Default || current.Stat.Mzxid == c.history.newest.Load() {
		return
	}
	err := retry.Do(ctx, retry.Conflict|retry.Interrupted, func() error { return c.history.add(ctx, current.Stat, current.data) })
	if err != nil && ctx.Err() == nil && !retry.Is(err, retry.Closed) {
		c.conn.Logger().Warn("cannot record a config value", zap.String("path", c.path), zap.Error(err))
	}
}

// history is a directory with a node for each value. All who record a value give
// it the same name, so it is there once.
type history struct {
	conn      zkrecipes.Conn
	dir       string
	newest    atomic.Int64 // the id last known to be recorded
	cancel    context.CancelFunc
	recording sync.WaitGroup
}

type entry struct {
	id       int64
	recorded time.Time
	data     []byte
}

func (h *history) stop() {
	h.cancel()
	h.recording.Wait()
}

func (h *history) path(id int64) string { return fmt.Sprintf("%s/%0*d", h.dir, idDigits, id) }

// list returns the ids, newest first.
func (h *history) list(ctx context.Context) (ids []int64, exists bool, err error) {
	results, err := read(ctx, h.conn, zkrecipes.SyncQuery(), zkrecipes.DataQuery(h.dir), zkrecipes.ChildrenQuery(h.dir))
	if err != nil || results[1].Err != nil {
		return nil, false, err
	}
	if format := strings.TrimSpace(string(results[1].Data)); format != historyFormat {
		return nil, true, zkconn.Because(zkrecipes.ErrUnsupported, "%s says %.40q, and this release knows only %q", h.dir, format, historyFormat)
	}
	for _, name := range results[2].Children {
		if id, err := strconv.ParseUint(name, 10, 63); err == nil && len(name) == idDigits {
			ids = append(ids, int64(id))
		}
	}
	slices.Sort(ids)
	slices.Reverse(ids)
	return ids, true, nil
}

func (h *history) entries(ctx context.Context) (entries []entry, err error) {
	if h == nil {
		return nil, zkconn.Because(zkrecipes.ErrInvalidArgument, "the config was opened without WithHistory")
	}
	ids, _, err := h.list(ctx)
	if len(ids) == 0 {
		return nil, err
	}
	queries := make([]zkrecipes.Query, len(ids))
	for i, id := range ids {
		queries[i] = zkrecipes.DataQuery(h.path(id))
	}
	results, err := read(ctx, h.conn, queries...)
	for i, result := range results {
		if result.Err == nil { // or else it was the oldest, and has just been dropped
			entries = append(entries, entry{ids[i], time.UnixMilli(result.Stat.Ctime), result.Data})
		}
	}
	return entries, err
}

// setAgain comes before the first child of an empty node that was never set, which
// would then pass for a directory. Its write is recorded like any other.
func (h *history) setAgain(ctx context.Context, mzxid int64, data []byte) error {
	set := zkrecipes.SetOp(zpath.Parent(h.dir), data, 0)
	now, err := read(ctx, h.conn, zkrecipes.StatQuery(set.Path))
	if err != nil || now[0].Stat.Mzxid != mzxid { // a node that was created anew has version 0 too
		return err
	}
	_, err = h.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{set}, SameConnection: true, Repeatable: true})
	if retry.Is(err, retry.Conflict) {
		return nil
	}
	return err
}

// add records a value and drops the oldest, unless someone has.
func (h *history) add(ctx context.Context, stat zkrecipes.Stat, data []byte) error {
	id := stat.Mzxid
	ids, exists, err := h.list(ctx)
	if err != nil {
		return err
	}
	if !exists && len(data) == 0 && stat.Version == 0 {
		return h.setAgain(ctx, id, data)
	}
	if !slices.Contains(ids, id) {
		ops := []zkrecipes.Op{zkrecipes.CreateOp(h.path(id), data)}
		if !exists {
			ops = slices.Insert(ops, 0, zkrecipes.CreateOp(h.dir, []byte(historyFormat)))
		}
		for _, old := range ids[min(len(ids), HistoryLength-1):] {
			ops = append(ops, zkrecipes.DeleteOp(h.path(old), zkrecipes.AnyVersion))
		}
		_, err = h.conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true, Repeatable: true})
	}
	if !exists && errors.Is(err, zkrecipes.ErrNoNode) {
		return nil // the config's node has been deleted
	}
	if err == nil {
		h.newest.Store(id)
	}
	return err
}
