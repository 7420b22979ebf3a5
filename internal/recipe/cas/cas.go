// Package cas is compare-and-set in which every writer finishes.
//
// A writer reads, and writes on condition that nothing has changed. One that is
// overtaken joins a line. The others learn of the line from requests that they
// send anyway, and join it behind:
//
//	<path>/<LineName>                   a container, deleted by the last to leave
//	<path>/<LineName>/turn-0000000007   an ephemeral ticket, with its time limit
//
// The line only decides who tries next. Safety rests on the conditions of the
// write, so a ticket that stalls the line can be taken away, and writers that
// know nothing of the line, or may not join it, do no harm.
package cas

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/recipe/keep"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// A hand-over costs a round trip, so a writer that has more to write keeps its turn a while.
	writesPerTurn = 32
	turnLength    = 25 * time.Millisecond
	// rareConflicts is how often in a row a [Writer] with Rare set is overtaken before it joins.
	rareConflicts = 3
)

// ErrOvertaken says that nothing was written, and that the attempt is to be
// repeated from its Read, which sets the pace.
var ErrOvertaken = errors.New("another writer was quicker")

// Writer makes attempts, each a Read and a Swap. It is for one goroutine, which
// must call Leave before it stops or idles, and after an attempt that ends without a write.
type Writer struct {
	Conn zkconn.Conn
	// Path is the node below which the writers line up.
	Path string
	// Rare is for writes that mostly do not exclude each other, such as appends.
	// Such a writer joins the line only when it is overtaken again and again, and
	// else waits outside for those in it. If all joined, the line would never empty.
	Rare bool

	pacer     retry.Pacer
	place     *place // nil outside the line
	line      lineState
	current   bool // nothing has happened that needs a Read
	conflicts int  // in a row
	hasSwap   bool // it has written before, and so may well again
	barred    bool // it may not create a ticket
	began     time.Time
	timeLimit time.Duration // what an attempt may take, going by the last one
}

// Do repeats attempt for as long as it returns [ErrOvertaken], and then leaves the line.
func (w *Writer) Do(ctx context.Context, attempt func() error) error {
	defer w.Leave(ctx)
	for {
		if err := attempt(); !errors.Is(err, ErrOvertaken) {
			return err
		}
	}
}

// Read begins an attempt: it waits until it is the writer's turn, and runs the
// queries, of which there may be none. With nobody waiting, that takes no more
// requests than the queries do, provided that the last reads data or children.
func (w *Writer) Read(ctx context.Context, queries ...zkconn.Query) ([]zkconn.Result, error) {
	w.current = false
	if ctx.Err() != nil {
		return nil, zkconn.Ended(ctx)
	}
	if err := w.pacer.Wait(ctx); err != nil {
		return nil, err
	}
	for synced := false; ; synced = true {
		if w.place == nil && (w.line.waiters > 0 || w.mustJoin()) {
			w.join(ctx)
		}
		if err := w.waitForPredecessor(ctx); err != nil {
			return nil, err
		}
		results, err := w.look(ctx, queries, synced)
		if err != nil {
			return nil, err
		}
		first, err := w.isFirst(ctx)
		if err != nil {
			return nil, err
		}
		if first {
			w.current = true
			return results, nil
		}
	}
}

// look runs the queries and reads the state of the line with them. A sync that
// leads them is needed only once.
func (w *Writer) look(ctx context.Context, queries []zkconn.Query, synced bool) ([]zkconn.Result, error) {
	skipped := 0
	if synced && len(queries) > 0 && queries[0].Kind == zkconn.QuerySync {
		skipped = 1
	}
	w.began = time.Now()
	results, err := w.Conn.Read(ctx, append(slices.Clip(queries[skipped:]), w.lineQuery())...)
	if err != nil {
		return nil, err
	}
	last := len(results) - 1
	w.line = lineStateOf(results[last])
	results = slices.Insert(results[:last], 0, make([]zkconn.Result, skipped)...)
	for i, query := range queries {
		if query.Path == w.Path && query.Kind == zkconn.QueryData && results[i].Err == nil {
			w.line.parent = &results[i].Stat
		}
	}
	return results, nil
}

// Keep is for an attempt that is about to store data at Path, which it has read.
// If that is a lock's directory, it stops the server from sweeping it.
func (w *Writer) Keep(ctx context.Context, keeper *keep.Keeper, stat zk.Stat) error {
	if w.line.exists {
		stat.NumChildren-- // the line is no reason to look at the children
	}
	if !keeper.Needed(stat) {
		return nil
	}
	err := keeper.Before(ctx, w.Conn, w.Path, stat)
	if retry.Is(err, retry.Conflict|retry.InDoubt) {
		return w.Overtaken() // the caller's own write is in no doubt
	}
	if err != nil {
		return err
	}
	// Those requests may have waited out an outage, in which the node was deleted
	// and created again with the version that we read. Swap would not know of it.
	results, err := w.Conn.Read(ctx, zkconn.Query{Kind: zkconn.QueryStat, Path: w.Path})
	if err == nil && results[0].Stat.Mzxid != stat.Mzxid {
		return w.Overtaken()
	}
	return err
}

// Current reports whether an attempt may skip its Read and build on the last Swap.
func (w *Writer) Current() bool {
	return w.current && time.Since(w.line.seen) < zkconn.EvidenceLife
}

// HasTurn reports whether the writer has a ticket. A Swap then also needs a
// ticket of that name to stand, which a node at Path that was just created lacks.
func (w *Writer) HasTurn() bool { return w.place != nil && w.place.ticket != nil }

// Swap ends an attempt by applying ops. So many at their start are the
// conditions: if one of those finds its node changed, the error is [ErrOvertaken].
// The commit's results may go on past those of ops.
func (w *Writer) Swap(ctx context.Context, ops []zkconn.Op, conditions int) (zkconn.Commit, error) {
	// In an outage the node may be deleted and created again, with the version that we read.
	txn := zkconn.Txn{Ops: ops, SameConnection: true}
	set := slices.IndexFunc(ops, func(op zkconn.Op) bool { return op.Kind == zkconn.OpSet && op.Path == w.Path })
	statTells := set >= 0 && w.line.parent != nil && !w.line.exists
	leaving := w.HasTurn() && !w.keepsTurn()
	switch {
	case leaving:
		txn.Ops = slices.Concat(ops, w.place.removal())
	case w.HasTurn():
		txn.Ops = append(slices.Clip(ops), w.place.guard())
	case !statTells && w.hasSwap && time.Since(w.line.seen) > zkconn.EvidenceLife/2:
		txn.Then = []zkconn.Query{w.lineQuery()}
	}
	commit, err := w.Conn.Write(ctx, txn)
	w.timeLimit = 4 * time.Since(w.began)
	if err != nil {
		return commit, w.failed(ctx, err, conditions, len(ops))
	}
	w.pacer.Record(nil)
	w.conflicts, w.hasSwap, w.began = 0, true, time.Now()
	switch {
	case leaving:
		w.left(ctx)
	case w.HasTurn():
		w.place.writes++
		w.line.seen = time.Now()
	case len(commit.Reads) > 0:
		w.line = lineStateOf(commit.Reads[0])
	case statTells:
		// The line would be a new child.
		result := commit.Results[set]
		w.current = result.Err == nil && result.Stat.Cversion == w.line.parent.Cversion
		w.line.seen = time.Now()
	}
	if !w.HasTurn() {
		w.place = nil
		w.current = w.current && w.line.waiters == 0
	}
	return commit, nil
}

func (w *Writer) keepsTurn() bool {
	return w.hasSwap && !w.Rare && w.place.writes+1 < writesPerTurn && time.Since(w.place.granted) < turnLength
}

// failed tells the errors that call for another attempt from those that are the caller's.
func (w *Writer) failed(ctx context.Context, err error, conditions, callers int) error {
	w.current = false
	index := -1
	if failure, ok := errors.AsType[*zkconn.Error](err); ok {
		index = failure.Index
	}
	switch {
	case retry.Is(err, retry.Conflict) && index >= 0 && index < conditions:
		return w.Overtaken()
	case retry.Is(err, retry.InDoubt|retry.Closed):
		return err
	case w.HasTurn() && index >= callers && !retry.Is(err, retry.Lost):
		w.barred = true // it may not delete its ticket
		fallthrough
	case w.HasTurn() && (index >= callers || index < 0 && retry.Is(err, retry.Lost)):
		w.dropTicket(ctx)
		return w.Overtaken()
	case retry.Is(err, retry.Unapplied) && ctx.Err() == nil:
		w.pacer.Record(err)
		return ErrOvertaken
	}
	return err
}

// Overtaken is for an attempt that finds by itself that what it read is out of
// date. It returns [ErrOvertaken].
func (w *Writer) Overtaken() error {
	w.current = false
	w.conflicts++
	w.timeLimit = 4 * time.Since(w.began)
	w.pacer.Record(zkconn.ErrBadVersion)
	if !w.HasTurn() {
		w.place = nil
	}
	return ErrOvertaken
}

func (w *Writer) mustJoin() bool {
	return w.conflicts >= rareConflicts || w.conflicts > 0 && !w.Rare
}

// Leave gives up the writer's place in the line, if it has one. If ctx has
// ended, that goes on in the background. The writer can be used again.
func (w *Writer) Leave(ctx context.Context) {
	w.current, w.conflicts = false, 0
	if !w.HasTurn() {
		w.place = nil
		return
	}
	// Others can go on at once without us, so an outage is not waited out.
	ctx, cancel := context.WithTimeout(ctx, shortestTimeLimit)
	defer cancel()
	_, err := w.Conn.Write(ctx, zkconn.Txn{Ops: w.place.removal(), Repeatable: true})
	if err != nil {
		w.dropTicket(ctx)
		return
	}
	if w.place.granted.IsZero() {
		w.line.waiters = 1 // those whom it counted were ahead, and may be gone
	}
	w.left(ctx)
}

// Contended reports whether somebody waited when the writer last saw the line.
func (w *Writer) Contended() bool { return w.line.waiters > 0 }
