package partition_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/partition"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

const (
	path      = "/fleet"
	roundTrip = 2 * time.Millisecond
)

func TestMain(m *testing.M) { zktest.Main(m) }

// fleet runs members, and fails the test if a part has two owners or a token does not rise.
type fleet struct {
	t     testing.TB
	parts int
	// windDown is how long a function goes on after its context has ended.
	windDown time.Duration
	stops    []func()

	mu        sync.Mutex
	owners    map[int]string // the present ones
	last      map[int]string
	tokens    map[int]int64
	starts    int
	moves     int // starts under another name than the last
	lastStart time.Time
}

func newFleet(t testing.TB, parts int) *fleet {
	return &fleet{t: t, parts: parts, owners: map[int]string{}, last: map[int]string{}, tokens: map[int]int64{}}
}

// start returns a function that stops the member and waits for it.
func (f *fleet) start(conn zkrecipes.Conn, name string, options ...partition.Option) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := zktest.Go(func() error {
		return partition.New(conn, path, f.parts, options...).Run(ctx, name, func(ctx context.Context, part partition.Part) error {
			f.enter(name, part)
			<-ctx.Done()
			time.Sleep(f.windDown)
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.owners, part.Index)
			return ctx.Err()
		})
	})
	stop = sync.OnceFunc(func() {
		cancel()
		assert.ErrorIs(f.t, <-done, context.Canceled)
	})
	f.t.Cleanup(stop)
	f.stops = append(f.stops, stop)
	return stop
}

// stopAll stops the members together, so that none hands its parts to another.
func (f *fleet) stopAll() {
	var all sync.WaitGroup
	for _, stop := range f.stops {
		all.Go(stop)
	}
	all.Wait()
}

func (f *fleet) enter(name string, part partition.Part) {
	f.mu.Lock()
	defer f.mu.Unlock()
	assert.Empty(f.t, f.owners[part.Index], "%s got part %d", name, part.Index)
	assert.Greater(f.t, part.Token(), f.tokens[part.Index])
	f.starts++
	if f.last[part.Index] != name {
		f.moves++
	}
	f.owners[part.Index], f.last[part.Index], f.tokens[part.Index], f.lastStart = name, name, part.Token(), time.Now()
}

// take returns the counts since it was last called.
func (f *fleet) take() (starts, moves int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	starts, moves = f.starts, f.moves
	f.starts, f.moves = 0, 0
	return starts, moves
}

func (f *fleet) snapshot() map[int]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.owners)
}

// loads is sorted, and printed for comparing.
func (f *fleet) loads() string {
	counts := map[string]int{}
	for _, name := range f.snapshot() {
		counts[name]++
	}
	return fmt.Sprint(slices.Sorted(maps.Values(counts)))
}

// simulation is a fleet in simulated time, each member a round trip from the server.
type simulation struct {
	*fleet
	server *zkrecipestest.Server
}

func simulate(t *testing.T, parts int, test func(*testing.T, simulation)) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation{newFleet(t, parts), zkrecipestest.NewServer(t)}
		defer s.stopAll()
		test(t, s)
	})
}

func (s simulation) connect() *zkrecipestest.Client {
	client := s.server.Connect(s.t, zkrecipes.WithSessionTimeout(zktest.SessionTimeout))
	client.Link.SetDelay(roundTrip)
	return client
}

func (s simulation) expect(after time.Duration, loads string) {
	s.t.Helper()
	time.Sleep(after)
	require.Equal(s.t, loads, s.loads())
}
