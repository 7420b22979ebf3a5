package pubsub_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/pubsub"
)

// doubtful hides the outcome of the next write that applies, or that it drops.
type doubtful struct {
	zkrecipes.Conn
	hide, drop bool
}

func (d *doubtful) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if d.drop {
		d.drop = false
		return zkrecipes.Commit{}, zkrecipes.ErrUnknownOutcome
	}
	commit, err := d.Conn.Write(ctx, txn)
	if err == nil && d.hide {
		d.hide = false
		return zkrecipes.Commit{}, zkrecipes.ErrUnknownOutcome
	}
	return commit, err
}

func TestACommitInDoubtIsNotTakenForThatOfAnotherMessage(t *testing.T) {
	for name, c := range map[string]struct{ purgedFirst, bothInDoubt, ofNextLog, repeated bool }{
		"both are purged":         {purgedFirst: true},
		"both are in doubt":       {purgedFirst: true, bothInDoubt: true},
		"one offset in two logs":  {ofNextLog: true},
		"both logs are in doubt":  {ofNextLog: true, bothInDoubt: true},
		"repeated after a purge":  {repeated: true},
		"purged, and is repeated": {purgedFirst: true, repeated: true},
	} {
		t.Run(name, func(t *testing.T) {
			env, ctx := zktest.New(t), zktest.Context(t)
			client := env.Client()
			conn, news := &doubtful{Conn: client}, open(client)
			publish(t, news, 1, 2)
			s := subscribe(t, open(conn), pubsub.Named("a"), pubsub.FromOldest())
			old := read(t, s, 2)
			purge := func() {
				require.NoError(t, client.DeleteAll(ctx, path+"/messages"))
				publish(t, news, 3)
			}
			commit := func(m message) error {
				return s.Commit(ctx, m, zkrecipes.CreateOp("/done/"+strconv.Itoa(m.Value), nil, zkrecipes.WithParents()))
			}
			if c.purgedFirst {
				purge()
			}
			conn.hide = true
			require.ErrorIs(t, commit(old[0]), zkrecipes.ErrUnknownOutcome)
			if !c.purgedFirst {
				purge()
			}
			next, want := old[1], []string{"1", "2"}
			if c.ofNextLog {
				next, want = read(t, s, 2)[1], []string{"1", "3"}
			} else if c.repeated {
				next, want = old[0], []string{"1"}
			}
			if c.bothInDoubt {
				conn.drop = true
				require.ErrorIs(t, commit(next), zkrecipes.ErrUnknownOutcome)
			}
			require.NoError(t, commit(next))
			assert.Equal(t, want, env.Children("/done"))
		})
	}
}
