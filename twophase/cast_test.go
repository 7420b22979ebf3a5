package twophase_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/twophase"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const path = "/tx"

// resource is a participant's durable state, which outlives its runs.
type resource struct {
	t       *testing.T
	name    string
	prepare func(context.Context, twophase.Transaction) error // nil votes yes
	finish  func() error                                      // the result of Commit and Abort

	mu    sync.Mutex
	calls map[string][]string // by payload
}

func newResource(t *testing.T, name string) *resource {
	return &resource{t: t, name: name, calls: map[string][]string{}}
}

func (r *resource) note(call string, tx twophase.Transaction) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := string(tx.Payload)
	assert.False(r.t, call == "prepare" && len(r.calls[key]) > 0, "%s prepared after %v", r.name, r.calls[key])
	r.calls[key] = slices.Compact(append(r.calls[key], call))
}

// history gives the calls for a payload, without repeats.
func (r *resource) history(payload string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.calls[payload], " ")
}

func (r *resource) await(payload, history string) {
	r.t.Helper()
	zktest.EventuallyEqual(r.t, history, func() string { return r.history(payload) })
}

func (r *resource) finisher(call string) func(context.Context, twophase.Transaction) error {
	return func(_ context.Context, tx twophase.Transaction) error {
		r.note(call, tx)
		if r.finish != nil {
			return r.finish()
		}
		return nil
	}
}

// serve runs the participant until stop is called or the test ends.
func (r *resource) serve(conn zkrecipes.Conn) (stop func()) {
	participant := twophase.NewParticipant(conn, path, r.name, twophase.Handlers{
		Prepare: func(ctx context.Context, tx twophase.Transaction) error {
			r.note("prepare", tx)
			if r.prepare != nil {
				return r.prepare(ctx, tx)
			}
			return nil
		},
		Commit: r.finisher("commit"),
		Abort:  r.finisher("abort"),
	})
	ctx, cancel := context.WithCancel(context.Background())
	done := zktest.Go(func() error { return participant.Run(ctx) })
	stop = sync.OnceFunc(func() {
		cancel()
		assert.ErrorIs(r.t, <-done, context.Canceled)
	})
	r.t.Cleanup(stop)
	return stop
}

func propose(ctx context.Context, conn zkrecipes.Conn, payload string, options ...twophase.Option) <-chan error {
	return zktest.Go(func() error {
		_, err := twophase.NewCoordinator(conn, path, options...).Run(ctx, []byte(payload), "a", "b")
		return err
	})
}

func pair(t *testing.T, env *zktest.Env) (a, b *resource) {
	a, b = newResource(t, "a"), newResource(t, "b")
	a.serve(env.Client())
	b.serve(env.Client())
	return a, b
}

func leftovers(env *zktest.Env) string {
	left := slices.Concat(env.Children(path+"/transactions"), env.Children(path+"/coordinators"))
	for _, name := range env.Children(path + "/participants") {
		left = append(left, env.Children(path+"/participants/"+name)...)
	}
	return strings.Join(left, " ")
}

func awaitTidy(t *testing.T, env *zktest.Env) {
	t.Helper()
	zktest.EventuallyEqual(t, "", func() string { return leftovers(env) })
}

// requireAgreement checks that all did the same, and what the coordinator said.
func requireAgreement(t *testing.T, payload string, verdict error, resources ...*resource) (committed bool) {
	t.Helper()
	committed = strings.Contains(resources[0].history(payload), "commit")
	allowed := []string{"", "abort", "prepare abort"}
	if committed {
		allowed = []string{"prepare commit"}
	}
	for _, r := range resources {
		require.Contains(t, allowed, r.history(payload), r.name)
	}
	if !isUnknown(verdict) || errors.Is(verdict, twophase.ErrAborted) {
		require.Equal(t, committed, verdict == nil, "the coordinator said %v", verdict)
	}
	return committed
}
