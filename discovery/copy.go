package discovery

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/member"
)

// copyMerger marks a record as the copy of another, so that our readers list the instance once.
type copyMerger struct{ *drain }

func (m copyMerger) Merge(own []byte) []byte {
	marked, _ := withField(m.drain.Merge(own), []byte("true"), "zkrecipesCopy")
	return marked
}

// joinCopy lists the instance in layout 1's directory too, if that exists: its
// readers look nowhere else. Deleting the directory ends the copy.
func (r *Registration) joinCopy(ctx context.Context, conn zkrecipes.Conn, dir string, data []byte) error {
	results, err := conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.StatQuery(dir))
	if err != nil || errors.Is(results[1].Err, zkrecipes.ErrNoNode) {
		return err
	}
	r.copy, err = member.Join(ctx, member.Config{Conn: conn, Group: dir, Merger: copyMerger{&r.drain}}, r.id, data)
	if err == nil {
		r.drain.share(r.member, r.copy)
	}
	return err
}
