package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// writeCall is what the attempts at one transaction have in common.
type writeCall struct {
	zkconn.Txn
	then []read
	pipe *pipe // for SameConnection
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

	call := writeCall{Txn: txn, then: then}
	if txn.SameConnection {
		call.pipe = c.presentPipe()
	}
	if index, err := c.verifyGuards(ctx, steps); err != nil {
		return zkconn.Commit{}, c.writeError(txn, steps, &write{failedAt: index}, err)
	}
	w, steps, err := c.writeWithParents(ctx, call, steps)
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

// presentPipe returns nil during an outage.
func (c *Client) presentPipe() *pipe {
	s := c.current.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pipe
}

// verifyGuards looks at the nodes that another session could have replaced
// unseen, since a guard names only a path. A hold of our own is watched. On an
// error it returns the step to blame, or -1.
func (c *Client) verifyGuards(ctx context.Context, steps []step) (int, error) {
	for i, step := range steps {
		node := step.guard
		if node == nil || node.numbered || node.hasUniqueName() || node.session.client == c && node.Held() {
			continue
		}
		if node.Vacated() {
			return i, zkconn.ErrLost
		}
		found, err := c.read(ctx, []read{{code: wire.OpGetData, path: node.path}})
		if err != nil {
			return -1, err
		}
		if found[0].Err == nil && found[0].Stat.Czxid > node.zxid {
			return i, zkconn.ErrNoNode
		}
	}
	return -1, nil
}

// attempt sends steps and waits for their outcome. An earlier one may be in doubt.
func (c *Client) attempt(ctx context.Context, txn writeCall, steps []step, inDoubt bool) (*write, error) {
	ops := make([]wire.Op, len(steps))
	for i := range steps {
		ops[i] = steps[i].Op
	}
	for {
		w := newWrite(ops)
		w.then, w.inDoubt = txn.then, inDoubt
		w.sameConnection, w.pipe = txn.SameConnection, txn.pipe
		w.expansion = c.expansion(ops)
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
		if limit := c.config.maxRecord(); w.recordSize() > limit {
			return w, zkconn.Because(zkconn.ErrTooLarge,
				"with this client's identities in each ACL, the server's log record could have %d bytes, and the limit is %d", w.recordSize(), limit)
		}
		var err error
		w.session, err = c.sessionFor(ctx, txn.Session)
		if err != nil {
			return w, w.unapplied(txn.Session, err)
		}
		err = w.session.write(ctx, w)
		if !txn.AnySession || txn.SameConnection || txn.Session != nil || !expiredUnapplied(err) || ctx.Err() != nil {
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
	// Sampling changes the reads, and an earlier attempt's may still be queued.
	results, err := c.read(ctx, slices.Clone(w.then))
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
