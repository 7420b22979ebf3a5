package main

import (
	"context"
	"fmt"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

const readOnlyNode = "/own/read-only"

// startRefusals has sessions with holds make writes that an ACL forbids. With
// eager ACL checks, a follower that has lost its leader still answers those, and
// a client that took this for a quorum's answer would hold on.
func startRefusals(p *process) {
	setup := p.workload("setup", history.Busy)
	setup.insist(p.working.life, func(ctx context.Context) error {
		_, err := setup.conn.Create(ctx, readOnlyNode, nil, zkrecipes.WithNodeACL(zkrecipes.WorldACL(zkrecipes.PermRead)))
		return err
	}, zkrecipes.ErrNodeExists)

	for _, session := range []int{history.Busy, history.OtherSteady} {
		w := p.workload(fmt.Sprint("forbidden-", session), session)
		w.repeat(1, func(ctx context.Context) {
			if session != history.Busy {
				sleep(ctx, beat/2) // between the reads, so that nothing else is in flight
			}
			write := w.call(ctx, history.Event{Kind: history.Call}, w.writeForbidden, zkrecipes.ErrNoAuth)
			if write.Outcome.Applied() {
				w.defect("%s: a forbidden write was acknowledged", w.name)
			}
			if write.Outcome == history.Refused {
				w.faultState.succeeded(w.name, write.Start)
			}
		})
	}
}

// writeForbidden needs no receipt, so the write can reach the server by itself
// and not in a transaction, which no server checks eagerly.
func (w workload) writeForbidden(ctx context.Context, _ *history.Event) error {
	op := zkrecipes.SetOp(readOnlyNode, nil, zkrecipes.AnyVersion)
	if w.random.oneIn(2) {
		op = zkrecipes.CreateOp(readOnlyNode+"/child", nil)
	}
	_, err := w.conn.Write(ctx, zkrecipes.Txn{Ops: []zkrecipes.Op{op}, Repeatable: true})
	return err
}
