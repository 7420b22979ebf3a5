package barrier

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// A member that dies and one that leaves both just vanish. So each round has a
// tally, a container whose version counts those that left. A member keeps it from
// the server's sweep with an ephemeral child, its pin, until it has read the count.
const (
	tallyPrefix = memberPrefix + "tally-"
	// spareTallies is how many may wait for the sweep before they lengthen listings.
	spareTallies = 8
)

func isTally(name string) bool { return strings.HasPrefix(name, tallyPrefix) }

func (d *Double) tallyPath(id int64) string {
	return zpath.Join(d.path, fmt.Sprintf("%s%x", tallyPrefix, id))
}

// createTally gives it a child for an instant, as a server never sweeps a container that had none.
func (d *Double) createTally(id int64) []zkrecipes.Op {
	child := zpath.Join(d.tallyPath(id), "new")
	return []zkrecipes.Op{
		zkrecipes.CreateOp(d.tallyPath(id), nil, zkrecipes.WithMode(zkrecipes.Container)),
		zkrecipes.CreateOp(child, nil),
		zkrecipes.DeleteOp(child, zkrecipes.AnyVersion),
	}
}

// checkTally takes the tally as read when all members were out.
func (d *Double) checkTally(r *round, tally zkrecipes.Result) error {
	switch {
	case r.counted == 0: // admitted by a member that keeps no tally
	case errors.Is(tally.Err, zkrecipes.ErrNoNode):
		return zkconn.Because(ErrBroken, "the count of those who left is gone")
	case tally.Err != nil:
		return tally.Err
	case int(tally.Stat.Version) < r.counted:
		return zkconn.Because(ErrBroken, "%d of %d never called Leave in time", r.counted-int(tally.Stat.Version), d.size)
	}
	return nil
}

// sweepTallies does early what the server would do, if there are more than spare.
// It returns how many it was given. A failure leaves them to the server.
func (d *Double) sweepTallies(ctx context.Context, children []string, spare int) (found int) {
	var queries []zkrecipes.Query
	for _, name := range children {
		if isTally(name) {
			queries = append(queries, zkrecipes.DataQuery(zpath.Join(d.path, name)))
		}
	}
	if len(queries) <= spare {
		return len(queries)
	}
	tallies, _ := d.conn.Read(ctx, queries...)
	var deletes []zkrecipes.Op
	for _, tally := range tallies {
		if tally.Err == nil && tally.Stat.NumChildren == 0 {
			deletes = append(deletes, zkrecipes.DeleteOp(tally.Path, tally.Stat.Version))
		}
	}
	if len(deletes) > 0 {
		_, _ = d.conn.Write(ctx, zkrecipes.Txn{Ops: deletes, Repeatable: true})
	}
	return len(queries)
}
