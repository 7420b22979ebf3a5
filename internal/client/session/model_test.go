package session

import (
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/zkrecipes/zkrecipes/internal/server/tree"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const modelSession = 7

var openACL = zk.WorldACL(zk.PermAll)

// model is the server's tree, with the nodes that drawn writes use.
type model struct{ *tree.Tree }

func newModel(t *rapid.T) model {
	m := model{tree.New()}
	for _, path := range []string{"/a", "/b"} {
		require.Equal(t, wire.OK, m.ask(create(path, zkconn.Persistent))[0].Err)
	}
	return m
}

func create(path string, mode zkconn.Mode) wire.Op {
	return wire.Op{Code: wire.OpCreate, Path: path, ACL: openACL, Mode: mode}
}

// multi returns nil if the transaction failed.
func (m model) multi(ops []wire.Op) []wire.Result {
	results := make([]wire.Result, len(ops))
	m.Multi(&tree.Caller{Session: modelSession}, slices.Clone(ops), 0, results)
	if slices.ContainsFunc(results, func(r wire.Result) bool { return r.Err != wire.OK }) {
		return nil
	}
	return results
}

func (m model) ask(questions ...wire.Op) []wire.Result {
	answers := make([]wire.Result, len(questions))
	for i, op := range questions {
		who := &tree.Caller{Session: modelSession}
		if isWrite(op.Code) || op.Code == wire.OpCheck {
			m.Multi(who, []wire.Op{op}, 0, answers[i:i+1])
		} else {
			answers[i].Err = m.Read(who, &op, &answers[i])
		}
	}
	return answers
}

func opsOf(b *batch) (ops []wire.Op) {
	if b.receipt != nil {
		ops = append(ops, b.receipt.stamp(b.serial))
	}
	for _, w := range b.writes {
		ops = append(ops, w.ops...)
	}
	return ops
}

// drawQueue makes writes whose ephemeral nodes carry their serial as data.
func drawQueue(t *rapid.T, most int) []*write {
	queue := make([]*write, rapid.IntRange(1, most).Draw(t, "writes"))
	for serial := range queue {
		ops := rapid.SliceOfN(rapid.SampledFrom([]wire.Op{
			create("/a/e-", zkconn.EphemeralSequential), create("/b/e-", zkconn.EphemeralSequential),
			create("/a/fixed", zkconn.Ephemeral), create("/a/p-", zkconn.PersistentSequential), create("/b/p", zkconn.Persistent),
			{Code: wire.OpSetData, Path: "/a", Version: wire.AnyVersion}, {Code: wire.OpSetData, Path: "/b", Version: 0},
			deleteOp("/b/p"), deleteOp("/b"), create("/b/p/c", zkconn.Persistent), deleteOp("/a/p-0000000000"),
		}), 1, 3).Draw(t, "ops")
		for i := range ops {
			ops[i].Data = fmt.Append(nil, serial)
		}
		w := newWrite(ops)
		w.needsReceipt = rapid.Bool().Draw(t, "needs receipt")
		w.sharing = rapid.SampledFrom([]sharing{merged, merged, merged, alone}).Draw(t, "company")
		queue[serial] = w
	}
	return queue
}

func drawLimits(t *rapid.T) limits {
	return limits{
		batchBytes:  rapid.IntRange(1, 20_000).Draw(t, "batch bytes"),
		batchWrites: rapid.SampledFrom([]int{maxMergedOps, 1, 3}).Draw(t, "batch writes"),
		receipts:    rapid.IntRange(1, maxReceipts).Draw(t, "receipts"),
		pathBytes:   rapid.IntRange(100, 20_000).Draw(t, "path bytes"),
	}
}
