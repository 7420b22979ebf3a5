package subtree

import (
	"context"

	"github.com/zkrecipes/zkrecipes"
)

// A transaction of this size holds up the server's other clients for milliseconds.
const (
	maxBatchOps   = 1000
	maxBatchBytes = 256 << 10
)

// opBytes is about what an operation adds to a request or to the server's log,
// with room for a chroot and a default ACL.
func opBytes(op zkrecipes.Op) int {
	bytes := 200 + len(op.Path) + len(op.Data)
	for _, entry := range op.ACL {
		bytes += 12 + len(entry.Scheme) + len(entry.ID)
	}
	return bytes
}

// batch gathers operations into transactions. A nil batch drops them.
type batch struct {
	conn    zkrecipes.Conn
	ops     []zkrecipes.Op
	bytes   int
	applied int // transactions
}

// add keeps its operations in one transaction.
func (b *batch) add(ctx context.Context, ops ...zkrecipes.Op) error {
	if b == nil {
		return nil
	}
	bytes := 0
	for _, op := range ops {
		bytes += opBytes(op)
	}
	if len(b.ops)+len(ops) > maxBatchOps || b.bytes+bytes > maxBatchBytes {
		if err := b.flush(ctx); err != nil {
			return err
		}
	}
	b.ops, b.bytes = append(b.ops, ops...), b.bytes+bytes
	return nil
}

func (b *batch) repeat(ctx context.Context, times uint32, ops ...zkrecipes.Op) error {
	for ; b != nil && times > 0; times-- {
		if err := b.add(ctx, ops...); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) flush(ctx context.Context) error {
	if b == nil || len(b.ops) == 0 {
		return nil
	}
	if _, err := b.conn.Write(ctx, zkrecipes.Txn{Ops: b.ops, AnySession: true}); err != nil {
		return err
	}
	b.ops, b.bytes = nil, 0
	b.applied++
	return nil
}
