package twophase

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// The data versions of a vote's node.
const (
	unstarted int32 = iota
	preparing
	votedYes
)

const (
	preparingText = "preparing"
	yesText       = "yes"
	commitText    = "commit"
	abortPrefix   = "abort: "
	maxReason     = 1000
)

// ErrCorrupt says that a transaction's node holds something that this package did not write.
var ErrCorrupt = zkconn.NewError("the transaction's record cannot be read", zkconn.Fatal)

// store is the nodes below one path.
type store struct {
	conn zkrecipes.Conn
	path string
}

func (s store) check() error { return args.Check(s.conn, s.path) }

func (s store) inbox(name string) string {
	return zpath.Join(s.path, "participants/"+zpath.Escape(name))
}

// servers is where the processes that run one name elect the one that serves.
func (s store) servers(name string) string { return zpath.Join(s.path, "servers/"+zpath.Escape(name)) }

func (s store) record(id string) *record {
	return &record{store: s, id: id, dir: zpath.Join(s.path, "transactions/"+zpath.Escape(id))}
}

// lookUp is record for a caller's id. A mistyped one must not pass for a finished transaction.
func (s store) lookUp(text string) (*record, error) {
	id, err := uuid.Parse(strings.TrimSpace(text))
	if err != nil {
		err = zkconn.Because(zkrecipes.ErrInvalidArgument, "%q is not a transaction's id", text)
	}
	return s.record(id.String()), zkconn.Named("look up", s.path, cmp.Or(s.check(), err))
}

// record is one transaction's nodes.
type record struct {
	store
	id, dir string
	header
	payload []byte
	// untouched says that this participant knows that no elected process has begun the transaction.
	untouched bool
}

// format is the version of the layout. A header without one has version 1.
const format = 1

type header struct {
	Format        int      `json:"format"`
	Participants  []string `json:"participants"`
	Session       string   `json:"session"` // the coordinator's
	TimeoutMillis int64    `json:"timeoutMillis"`
}

func (r *record) vote(name string) string   { return r.dir + "/vote-" + zpath.Escape(name) }
func (r *record) notice(name string) string { return r.inbox(name) + "/" + zpath.Escape(r.id) }
func (r *record) decision() string          { return r.dir + "/decision" }
func (r *record) coordinator() string {
	return zpath.Join(r.path, "coordinators/"+zpath.Escape(r.Session+"-"+r.id))
}

func (r *record) encode() []byte {
	line, _ := json.Marshal(r.header) // strings and a number cannot fail
	return append(append(line, '\n'), r.payload...)
}

func (r *record) decode(data []byte) error {
	line, payload, _ := bytes.Cut(data, []byte("\n"))
	if err := json.Unmarshal(line, &r.header); err != nil {
		return zkconn.Named("read", r.dir, zkconn.Because(ErrCorrupt, "%w", err))
	}
	switch {
	case r.Format > format:
		return zkconn.Named("read", r.dir, zkconn.Because(zkrecipes.ErrUnsupported, "it has format %d, and this release knows only %d", r.Format, format))
	case len(r.Participants) == 0 || r.Session == "":
		return zkconn.Named("read", r.dir, zkconn.Because(ErrCorrupt, "it names no participants or no coordinator"))
	}
	r.payload = payload
	return nil
}

// read leaves ErrNoNode in the results and returns any other error. It syncs, so
// that a node is never taken for deleted on a server that has yet to create it.
func (s store) read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := s.conn.Read(ctx, append([]zkrecipes.Query{zkrecipes.SyncQuery()}, queries...)...)
	if err != nil {
		return nil, err
	}
	for _, result := range results {
		err = cmp.Or(err, retry.Ignore(result.Err, zkrecipes.ErrNoNode))
	}
	return results[1:], err
}

func (s store) write(ctx context.Context, ops ...zkrecipes.Op) error {
	_, err := s.conn.Write(ctx, zkrecipes.Txn{Ops: ops, AnySession: true})
	return err
}

func exists(node zkrecipes.Result) bool { return node.Err == nil }

// rereadOn is when a step that starts from what is stored is repeated. That outlasts
// an outage even if the client gives up on single calls, as others wait for us.
const rereadOn = retry.Conflict | retry.Interrupted

func (r *record) outcomeOf(decision zkrecipes.Result) (Outcome, error) {
	switch text := string(decision.Data); {
	case !exists(decision):
		return Undecided, nil
	case text == commitText:
		return Committed, nil
	case strings.HasPrefix(text, abortPrefix):
		return Aborted, nil
	}
	return Undecided, zkconn.Named("read", r.decision(), ErrCorrupt)
}

// abort decides to abort unless there is a decision, and returns the one that
// stands. That is Undecided only if the transaction's nodes are gone.
func (r *record) abort(ctx context.Context, reason string) (Outcome, error) {
	text := []byte(abortPrefix + strings.ToValidUTF8(reason[:min(len(reason), maxReason)], ""))
	var queries []zkrecipes.Query
	for _, name := range r.Participants {
		queries = append(queries, zkrecipes.DataQuery(r.vote(name)), zkrecipes.DataQuery(r.notice(name)))
	}
	queries = append(queries, zkrecipes.DataQuery(r.coordinator()), zkrecipes.DataQuery(r.decision()), zkrecipes.StatQuery(r.dir))
	return retry.Value(ctx, retry.Conflict|retry.InDoubt, func() (Outcome, error) {
		nodes, err := r.read(ctx, queries...)
		if err != nil {
			return Undecided, err
		}
		shares, rest := nodes[:len(nodes)-3], nodes[len(nodes)-3:]
		coordinator, decision, dir := rest[0], rest[1], rest[2]
		if exists(decision) || !exists(dir) {
			return r.outcomeOf(decision)
		}
		ops := append([]zkrecipes.Op{zkrecipes.CreateOp(r.decision(), text)}, r.ackForUnbegun(shares)...)
		if exists(coordinator) {
			// The decision may be acknowledged and gone before the coordinator looks.
			ops = append(ops, zkrecipes.SetOp(coordinator.Path, text, zkrecipes.AnyVersion))
		}
		if err := r.write(ctx, ops...); err != nil {
			return Undecided, err
		}
		return Aborted, nil
	})
}

// ackForUnbegun acknowledges an abort for those who never began, so that nothing piles
// up for a participant that is away. It takes each one's vote and notice.
func (r *record) ackForUnbegun(shares []zkrecipes.Result) (ops []zkrecipes.Op) {
	anyBegan := false
	for ; len(shares) > 0; shares = shares[2:] {
		vote, notice := shares[0], shares[1]
		if vote.Stat.Version != unstarted {
			anyBegan = true
			continue
		}
		if exists(vote) {
			ops = append(ops, zkrecipes.DeleteOp(vote.Path, unstarted))
		}
		if exists(notice) {
			ops = append(ops, remove(notice.Path))
		}
	}
	if !anyBegan {
		ops = append(ops, remove(r.decision()), remove(r.dir))
	}
	return ops
}

func remove(path string) zkrecipes.Op { return zkrecipes.DeleteOp(path, zkrecipes.AnyVersion) }

// acknowledge deletes the participant's vote, and the transaction if that was
// the last. Its notice goes only afterwards, so a restart finishes the job.
func (r *record) acknowledge(ctx context.Context, name string) error {
	if err := retry.Ignore(r.write(ctx, remove(r.vote(name))), zkrecipes.ErrNoNode); err != nil {
		return err
	}
	nodes, err := r.read(ctx, zkrecipes.ChildrenQuery(r.dir))
	if err != nil {
		return err
	}
	if len(nodes[0].Children) == 1 {
		if err := retry.Ignore(r.write(ctx, remove(r.decision()), remove(r.dir)), zkrecipes.ErrNoNode); err != nil {
			return err
		}
	}
	return retry.Ignore(r.write(ctx, remove(r.notice(name))), zkrecipes.ErrNoNode)
}
