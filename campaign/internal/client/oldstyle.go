package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// contendOldStyle takes the lock by the textbook recipe and releases it by a plain
// delete, as other libraries do. It has no lease. A hold is recorded only if that
// delete finds the node, which proves that it stood all along.
func (h holder) contendOldStyle(marker string) {
	h.repeat(1, func(ctx context.Context) {
		prefix := fmt.Sprintf("lock-%026x-", h.serial())
		lasting := context.WithoutCancel(ctx)
		node, err := h.conn.Create(lasting, path.Join(h.rules.Key, prefix+marker), nil, zkrecipes.WithMode(zkrecipes.EphemeralSequential))
		if h.outcome(err) == history.OK && h.awaitFront(ctx, node) {
			hold := h.rules
			hold.Node, hold.Start = node, history.Now()
			time.Sleep(h.random.upTo(dwell))
			hold.End = history.Now()
			if h.outcome(h.conn.Delete(lasting, node, zkrecipes.AnyVersion), zkrecipes.ErrNoNode) == history.OK {
				h.note(hold)
				return
			}
		}
		h.insist(lasting, func(ctx context.Context) error { return h.withdraw(ctx, prefix) }, zkrecipes.ErrNoNode)
	})
}

// awaitFront reports whether a listing showed the node first in line.
func (h holder) awaitFront(ctx context.Context, node string) bool {
	const sequenceDigits = 10
	sequence := func(name string) string { return name[len(name)-sequenceDigits:] }
	for {
		line, err := h.conn.Children(ctx, h.rules.Key)
		if h.outcome(err) != history.OK {
			return false
		}
		slices.SortFunc(line, func(a, b string) int { return strings.Compare(sequence(a), sequence(b)) })
		place := slices.Index(line, path.Base(node))
		if place <= 0 {
			return place == 0
		}
		for predecessor := range h.conn.WatchNode(ctx, path.Join(h.rules.Key, line[place-1])) {
			if !predecessor.Exists {
				break
			}
		}
	}
}

// withdraw deletes the contender with the prefix, whose number may be unknown.
func (h holder) withdraw(ctx context.Context, prefix string) error {
	if err := h.conn.Sync(ctx); err != nil {
		return err
	}
	line, err := h.conn.Children(ctx, h.rules.Key)
	own := slices.IndexFunc(line, func(name string) bool { return strings.HasPrefix(name, prefix) })
	if own < 0 {
		return err
	}
	return h.conn.Delete(ctx, path.Join(h.rules.Key, line[own]), zkrecipes.AnyVersion)
}
