package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// maxTTL is what fits the 40 bits that a server has for it.
const maxTTL = (1<<40 - 1) * time.Millisecond

// step is an operation as the server gets it, and where it came from.
type step struct {
	wire.Op
	source  int        // index of the caller's operation
	guard   *ephemeral // set if the operation is its guard
	implied bool       // creates a missing directory for that operation
}

// Write applies a transaction once, or returns why it did not.
func (c *Client) Write(ctx context.Context, txn zkconn.Txn) (zkconn.Commit, error) {
	steps, err := c.prepareSteps(txn.Ops)
	if err != nil {
		return zkconn.Commit{}, err
	}
	then, err := c.prepareReads(txn.Then)
	if err != nil {
		return zkconn.Commit{}, err
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()

	w, steps, err := c.writeWithParents(ctx, txn, steps, then)
	if err != nil {
		return zkconn.Commit{}, c.writeError(txn, steps, w, err)
	}
	commit := zkconn.Commit{Zxid: w.zxid, Results: w.results[:0]}
	for i, result := range w.results {
		if !steps[i].implied {
			result.Path = c.config.relative(result.Path)
			result.Err = zkconn.Named(txn.Ops[steps[i].source].Kind.String(), result.Path, result.Err)
			commit.Results = append(commit.Results, result)
		}
	}
	if len(then) > 0 {
		commit.Reads = c.readsAfter(ctx, w)
		c.present(txn.Then, commit.Reads)
	}
	return commit, nil
}

// attempt sends steps and waits for their outcome. An earlier one may be in doubt.
func (c *Client) attempt(ctx context.Context, txn zkconn.Txn, steps []step, then []read, inDoubt bool) (*write, error) {
	ops := make([]wire.Op, len(steps))
	for i := range steps {
		ops[i] = steps[i].Op
	}
	for {
		w := newWrite(ops)
		w.then, w.inDoubt = then, inDoubt
		w.needsReceipt = !txn.Repeatable && slices.ContainsFunc(ops, func(op wire.Op) bool {
			return op.Code != wire.OpCheck && op.Code != wire.OpSetACL
		})
		for i, step := range steps {
			if step.guard != nil {
				w.guards = append(w.guards, guard{node: step.guard, index: i})
			}
		}
		if limit := c.config.MaxRequest - envelopeSize - len(c.config.Chroot); len(w.encoded) > limit {
			return w, zkconn.Because(zkconn.ErrTooLarge, "the request has %d bytes and the limit is %d", len(w.encoded), limit)
		}
		var err error
		w.session, err = c.sessionFor(ctx, txn.Session)
		if err != nil {
			return w, w.unapplied(txn.Session, err)
		}
		err = w.session.write(ctx, w)
		if !txn.AnySession || txn.Session != nil || !expiredUnapplied(err) || ctx.Err() != nil {
			return w, err
		}
		inDoubt = w.inDoubt
	}
}

func (s *Session) write(ctx context.Context, w *write) error {
	if ctx.Err() != nil {
		return s.interrupted(ctx)
	}
	s.mu.Lock()
	s.queueWrite(w)
	s.mu.Unlock()
	select {
	case <-w.done:
	case <-ctx.Done():
		s.mu.Lock()
		s.withdrawWrite(w, s.interrupted(ctx))
		s.mu.Unlock()
	}
	return w.err
}

// readsAfter never fails as a whole: the caller must hear that its write applied.
func (c *Client) readsAfter(ctx context.Context, w *write) []zkconn.Result {
	if w.pipelined != nil && w.session.awaitRead(ctx, w.pipelined) == nil {
		return w.pipelined.results
	}
	results, err := c.read(ctx, w.then)
	if err != nil {
		return slices.Repeat([]zkconn.Result{{Err: err}}, len(w.then))
	}
	return results
}

// writeError names the caller's operation that is to blame.
func (c *Client) writeError(txn zkconn.Txn, steps []step, w *write, err error) error {
	index, culprit := -1, txn.Ops[0]
	node := steps[max(w.failedAt, 0)].guard
	if w.failedAt >= 0 {
		index = steps[w.failedAt].source
		culprit = txn.Ops[index]
	}
	verb := culprit.Kind.String()
	switch {
	case index < 0 && len(txn.Ops) > 1:
		verb = "transaction"
	case node != nil:
		// Whoever sees the guard fail must also see the hold's context ended.
		s, missing := node.session, errors.Is(err, zkconn.ErrNoNode)
		s.ifAlive(func() {
			s.enforceLease(time.Now())
			if missing && s.client == c {
				s.forget(node, nodeDeleted)
			}
		})
		verb = "guard"
		if missing {
			err = zkconn.ErrLost
		}
	case culprit.Mode.HasTTL() && errors.Is(err, zkconn.ErrUnsupported):
		err = zkconn.Because(err, "TTL nodes need extendedTypesEnabled")
	}
	err = c.config.explain(err)
	// The caller of a repeatable write expects the server's answer to a repeat.
	// Any other failure must not pass for "nothing happened".
	expected := index >= 0 && node == nil && culprit.Kind != zkconn.OpSetACL
	if w.inDoubt && !expected && !errors.Is(err, zkconn.ErrUnknownOutcome) {
		err = zkconn.Because(zkconn.ErrUnknownOutcome, "%w", err)
	}
	return &zkconn.Error{Op: verb, Path: culprit.Path, Index: index, Err: err}
}

func (c *Client) prepareSteps(ops []zkconn.Op) ([]step, error) {
	if len(ops) == 0 {
		return nil, zkconn.Named("transaction", "", zkconn.Because(zkconn.ErrInvalidArgument, "it has no operations"))
	}
	steps := make([]step, len(ops))
	for i, op := range ops {
		steps[i].source = i
		err := c.prepare(op, &steps[i])
		if op.Kind == zkconn.OpSetACL && len(ops) > 1 {
			err = zkconn.Because(zkconn.ErrInvalidArgument, "ZooKeeper cannot set an ACL together with other operations")
		}
		if err != nil {
			return nil, &zkconn.Error{Op: op.Kind.String(), Path: op.Path, Index: i, Err: err}
		}
	}
	return steps, nil
}

func (c *Client) prepare(op zkconn.Op, prepared *step) (err error) {
	if op.Node != nil {
		prepared.guard, err = ephemeralOf(op.Node)
		if err == nil {
			prepared.Op = wire.Op{Code: wire.OpCheck, Path: prepared.guard.path, Version: wire.AnyVersion}
		}
		return err
	}
	prepared.Op = wire.Op{Data: op.Data, Version: op.Version, ACL: op.ACL}
	prepared.Path, err = c.config.absolute(op.Path, op.Kind == zkconn.OpCreate && op.Mode.IsSequential())
	if err != nil {
		return err
	}
	if prepared.Data == nil {
		// Some clients fail on null data.
		prepared.Data = []byte{}
	}
	switch op.Kind {
	case zkconn.OpCreate:
		if prepared.ACL == nil {
			prepared.ACL = c.config.ACL
		}
		prepared.Mode, prepared.TTLMillis = op.Mode, op.TTL.Milliseconds()
		prepared.Code, err = createCode(op)
	case zkconn.OpSet:
		prepared.Code = wire.OpSetData
	case zkconn.OpDelete:
		prepared.Code = wire.OpDelete
	case zkconn.OpCheck:
		prepared.Code = wire.OpCheck
	case zkconn.OpSetACL:
		prepared.Code = wire.OpSetACL
	default:
		err = zkconn.Because(zkconn.ErrInvalidArgument, "the operation has no kind")
	}
	return err
}

func createCode(op zkconn.Op) (wire.OpCode, error) {
	var problem string
	switch {
	case op.Mode < zkconn.Persistent || op.Mode > zkconn.PersistentSequentialTTL:
		problem = fmt.Sprintf("there is no mode %d", op.Mode)
	case op.Mode.HasTTL() && (op.TTL < time.Millisecond || op.TTL > maxTTL):
		problem = fmt.Sprintf("a TTL must be from 1ms to 34 years, not %v", op.TTL)
	case op.Mode.HasTTL():
		return wire.OpCreateTTL, nil
	case op.TTL != 0:
		problem = "only a persistent node can have a TTL"
	case op.Mode == zkconn.Container:
		return wire.OpCreateContainer, nil
	default:
		return wire.OpCreate, nil
	}
	return 0, zkconn.Because(zkconn.ErrInvalidArgument, "%s", problem)
}
