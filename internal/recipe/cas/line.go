package cas

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/recipe/cancelled"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/recipe/znode"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// LineName is the child of a writer's Path that holds the tickets.
	LineName     = zpath.TurnsName
	ticketPrefix = "turn-"
	// maxTicket is far from where the server's numbers stick. Past it nobody
	// joins, so the line empties and is replaced.
	maxTicket = 1 << 30

	// A ticket that has been first for longer than its time limit is taken away.
	shortestTimeLimit = time.Second
	longestTimeLimit  = time.Minute
	firstInspection   = 500 * time.Millisecond
	nobody            = -1
)

// lineState is the line as last seen. One that cannot be read counts as empty.
type lineState struct {
	seen    time.Time
	exists  bool
	waiters int64
	issued  int64    // how many tickets there have been, and so the next one's number
	parent  *zk.Stat // of the node at Path, if it was read together with the line
}

func lineStateOf(result zkconn.Result) lineState {
	stat := result.Stat
	return lineState{
		seen: time.Now(), exists: !errors.Is(result.Err, zkconn.ErrNoNode), waiters: int64(stat.NumChildren),
		issued: int64(znode.Creations(stat)),
	}
}

// place is a position in the line. Without a ticket it holds up nobody.
type place struct {
	number      int64
	predecessor int64 // the ticket to wait for, or nobody
	ticket      *zkconn.OwnedNode
	path        string
	granted     time.Time
	writes      int
}

func (p *place) guard() zkconn.Op {
	guard := p.ticket.Guard()
	guard.Path = p.path
	return guard
}

func (p *place) removal() []zkconn.Op { return []zkconn.Op{p.guard(), deleteOp(p.path)} }

func deleteOp(path string) zkconn.Op {
	return zkconn.Op{Kind: zkconn.OpDelete, Path: path, Version: zkconn.AnyVersion}
}

func (w *Writer) linePath() string { return zpath.Join(w.Path, LineName) }

func (w *Writer) lineQuery() zkconn.Query {
	return zkconn.Query{Kind: zkconn.QueryData, Path: w.linePath()}
}

func (w *Writer) ticketPath(number int64) string {
	return fmt.Sprintf("%s/%s%010d", w.linePath(), ticketPrefix, number)
}

func ticketNumber(name string) (int64, bool) {
	digits, ok := strings.CutPrefix(name, ticketPrefix)
	number, err := strconv.ParseUint(digits, 10, 31)
	return int64(number), ok && err == nil && len(digits) == 10
}

// join takes a place at the end of the line, with a ticket if it needs and can get one.
// Tickets are numbered without gaps, so the predecessor is known without a listing.
func (w *Writer) join(ctx context.Context) {
	w.place = &place{number: w.line.issued, predecessor: w.line.issued - 1}
	if w.barred || w.Rare && !w.mustJoin() {
		return
	}
	created, err := retry.Value(ctx, retry.Conflict, func() (zkconn.Result, error) { return w.createTicket(ctx) })
	if created.Node == nil {
		// The Read that follows reports whatever also stands in the way of the write.
		w.barred = err != nil && !retry.Is(err, retry.Interrupted|retry.Conflict)
		return
	}
	number, ok := ticketNumber(zpath.Base(created.Path))
	if !ok || number >= maxTicket {
		_ = w.Conn.Release(ctx, created.Node) // goes on in the background
		return
	}
	w.place = &place{number: number, predecessor: number - 1, ticket: created.Node, path: created.Path}
}

// createTicket returns nothing if the node at Path is missing. It must not create
// that node, or readers would find it blank.
func (w *Writer) createTicket(ctx context.Context) (zkconn.Result, error) {
	limit := min(max(w.timeLimit, shortestTimeLimit), longestTimeLimit)
	ops := []zkconn.Op{
		{Kind: zkconn.OpCreate, Path: w.linePath(), Mode: zkconn.Container},
		{Kind: zkconn.OpCreate, Path: w.linePath() + "/" + ticketPrefix, Mode: zkconn.EphemeralSequential, Data: []byte(limit.String())},
	}
	if w.line.exists {
		ops = ops[1:]
	}
	commit, err := w.Conn.Write(ctx, zkconn.Txn{Ops: ops, AnySession: true, Repeatable: true})
	switch {
	case err == nil:
		w.line.exists = true
		return commit.Results[len(ops)-1], nil
	case !w.line.exists && errors.Is(err, zkconn.ErrNoNode), w.line.exists && errors.Is(err, zkconn.ErrNodeExists):
		return zkconn.Result{}, nil
	case retry.Is(err, retry.Conflict):
		w.line.exists = !w.line.exists
	}
	return zkconn.Result{}, err
}

// isFirst decides from the state of the line that was just read.
func (w *Writer) isFirst(ctx context.Context) (bool, error) {
	p := w.place
	if p == nil {
		return w.line.waiters == 0, nil
	}
	// A predecessor also goes when it gives up. Then there are more waiters than
	// tickets from ours on, unless as many behind us have given up too.
	if w.line.waiters > max(w.line.issued-p.number, 0) {
		ahead, err := w.listAhead(ctx)
		if err != nil {
			return false, err
		}
		if len(ahead) > 0 {
			p.predecessor = slices.Max(ahead)
			return false, nil
		}
	}
	if p.granted.IsZero() {
		p.granted = time.Now()
	}
	return true, nil
}

func (w *Writer) listAhead(ctx context.Context) (ahead []int64, err error) {
	listing, err := w.readOne(ctx, zkconn.Query{Kind: zkconn.QueryChildren, Path: w.linePath()})
	for _, name := range listing.Children {
		if number, ok := ticketNumber(name); ok && number < w.place.number {
			ahead = append(ahead, number)
		}
	}
	return ahead, err
}

func (w *Writer) readOne(ctx context.Context, query zkconn.Query) (zkconn.Result, error) {
	results, err := w.Conn.Read(ctx, query)
	if err != nil {
		return zkconn.Result{}, err
	}
	return results[0], nil
}

// left follows the removal of the writer's ticket. The last to leave removes the
// line, which would otherwise keep its parent from being deleted until the server's sweep.
func (w *Writer) left(ctx context.Context) {
	w.place, w.current = nil, false
	w.line.waiters--
	if w.line.waiters > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, shortestTimeLimit)
	defer cancel()
	if err := w.remove(ctx, w.linePath()); !errors.Is(err, zkconn.ErrNotEmpty) {
		w.line = lineState{}
	}
}

func (w *Writer) remove(ctx context.Context, path string) error {
	_, err := w.Conn.Write(ctx, zkconn.Txn{Ops: []zkconn.Op{deleteOp(path)}, AnySession: true, Repeatable: true})
	return err
}

// dropTicket leaves the ticket's removal to the connection, without waiting for it.
func (w *Writer) dropTicket(ctx context.Context) {
	_ = w.Conn.Release(cancelled.Context(ctx, nil), w.place.ticket)
	w.place, w.line.waiters = nil, 0
}
