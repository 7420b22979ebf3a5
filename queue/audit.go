package queue

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
)

const auditInterval = time.Minute

// audit looks, now and then, at the claims that the last pass has met. One that
// a restore has made persistent is nobody's, and would keep its item for ever.
func (s *scan) audit(ctx context.Context) error {
	claimed := s.claimed
	s.claimed = nil
	if len(claimed) == 0 || time.Since(s.audited) < auditInterval {
		return nil
	}
	queries := make([]zkrecipes.Query, len(claimed))
	for i, next := range claimed {
		queries[i] = zkrecipes.DataQuery(next.node() + "/" + claimName)
	}
	claims, err := s.store.items.Read(ctx, queries...)
	if err != nil {
		return err
	}
	audited := time.Now()
	for i, found := range claims {
		if isOwnerless(found) {
			audited = time.Time{} // there may be more
			if err := s.unclaim(ctx, claimed[i]); err != nil {
				return err
			}
		}
	}
	s.audited = audited
	return nil
}

func isOwnerless(claim zkrecipes.Result) bool {
	return exists(claim) && claim.Stat.EphemeralOwner == 0 && claim.Stat.DataLength == 0 && claim.Stat.NumChildren == 0
}

// unclaim moves the item's version, or a second consumer that has seen the same
// node would delete the claim that follows it.
func (s *scan) unclaim(ctx context.Context, i item) error {
	results, err := s.store.items.Read(ctx, zkrecipes.DataQuery(i.node()), zkrecipes.DataQuery(i.node()+"/"+claimName))
	view := s.views[i.lane]
	if err != nil || view == nil || !view.Exists() || !isOwnerless(results[1]) {
		return err
	}
	stored, claim := results[0], results[1]
	s.store.conn.Logger().Warn("removing a claim that belongs to no session", zap.String("path", claim.Path))
	return s.store.items.Tidy(ctx, view.Check(),
		zkrecipes.SetOp(stored.Path, stored.Data, stored.Stat.Version), zkrecipes.DeleteOp(claim.Path, claim.Stat.Version))
}
