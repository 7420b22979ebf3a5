package idgen

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// maxRoundBytes bounds a round's transaction, which repeats the path for each id.
	maxRoundBytes = 32 << 10
	bytesPerSet   = 32
	// replyLife is how long the reply to a write is as good as that to a new read.
	replyLife = time.Millisecond
)

// NewVersioned returns a generator whose ids are the data versions of the node
// at path, one write each. It refuses a node that has data, and does no I/O.
func NewVersioned(conn zkrecipes.Conn, path string) *Generator {
	v := &versions{seriesNode: seriesNode{conn: conn, path: path}}
	return ordered(path, v.next)
}

type versionRound = batch.Round[struct{}, int64]

// versions draws ids by setting no data, which would erase any that is there.
// A lone generator rules that out by naming the version. Several would fail each
// other that way, so they look right before each write instead.
type versions struct {
	seriesNode
	calls batch.Queue[struct{}, int64]

	// Only serve uses these.
	seen    bool  // version is set
	version int32 // the last at which the node was known to be empty
	// wary is how many more replies must show no other writer before we count as alone.
	// Two generators in step often see none once, and naming the version would then fail.
	wary int
}

const quietReplies = 16

func (v *versions) alone() bool { return v.seen && v.wary == 0 }

// observe takes the version of a reply, and by how much we have moved it.
func (v *versions) observe(version, own int32) {
	v.wary = max(v.wary-1, 0)
	if v.seen && version != v.version+own {
		v.wary = quietReplies
	}
	v.seen, v.version = true, version
}

func (v *versions) next(ctx context.Context) (int64, error) {
	if err := v.prepare(ctx, suitsVersions); err != nil {
		return 0, err
	}
	return v.calls.Submit(ctx, struct{}{}, v.serve)
}

func suitsVersions(stat zkrecipes.Stat) error {
	switch {
	case stat.DataLength > 0:
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "the node has data, which drawing an id would erase")
	case stat.Version < 0:
		return errOutOfBits
	}
	return nil
}

func (v *versions) serve(rounds iter.Seq[*versionRound]) {
	var pacer retry.Pacer
	var written time.Time
	for r := range rounds {
		err := pacer.Wait(r.Context())
		if err == nil && !v.alone() && time.Since(written) >= replyLife {
			err = v.look(r.Context())
		}
		if err != nil {
			r.Fail(restartedIfMissing(err))
			continue
		}
		err = v.advance(r)
		pacer.Record(err)
		written = time.Now()
		if err == nil {
			continue
		}
		v.wary, written = quietReplies, time.Time{}
		if !errors.Is(err, zkrecipes.ErrBadVersion) && !retry.Is(err, retry.Unapplied) {
			r.Fail(restartedIfMissing(err))
		}
	}
}

func (v *versions) look(ctx context.Context) error {
	results, err := v.conn.Read(ctx, zkrecipes.StatQuery(v.path))
	if err != nil {
		return err
	}
	node := results[0]
	if err := cmp.Or(node.Err, suitsVersions(node.Stat)); err != nil {
		return err
	}
	v.observe(node.Stat.Version, 0)
	return nil
}

// advance sets the node once for each call that it takes.
func (v *versions) advance(r *versionRound) error {
	room := maxRoundBytes
	calls := r.Take(func(struct{}) bool {
		room -= len(v.path) + bytesPerSet
		return room >= 0
	})
	if len(calls) == 0 {
		return nil
	}
	ops := slices.Repeat([]zkrecipes.Op{zkrecipes.SetOp(v.path, nil, zkrecipes.AnyVersion)}, len(calls))
	if v.alone() {
		ops[0].Version = v.version
	}
	commit, err := v.conn.Write(r.Context(), zkrecipes.Txn{Ops: ops, SameConnection: true, Repeatable: true})
	if err != nil {
		return err
	}
	for i, call := range calls {
		set := commit.Results[i]
		if set.Stat.Version < 0 {
			set.Err = errOutOfBits
		}
		v.observe(set.Stat.Version, 1)
		r.Answer(call, int64(set.Stat.Version), set.Err)
	}
	return nil
}
