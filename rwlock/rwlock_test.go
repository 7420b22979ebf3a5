package rwlock_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/holdtest"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/rwlock"
)

const path = holdtest.Path

var writers = holdtest.Recipe{New: func(conn zkrecipes.Conn) holdtest.Locker { return rwlock.New(conn, path).Writer() }}

func TestMain(m *testing.M) { zktest.Main(m) }

func scene(t *testing.T) *holdtest.Scene {
	t.Parallel()
	return holdtest.NewScene(t, zktest.New(t), writers)
}

func TestHolds(t *testing.T) { holdtest.Run(t, writers) }

func TestAReleaseWakesOnlyThoseWhoCanProceed(t *testing.T) {
	s := scene(t)
	hold := s.Acquire(s.New(s.Client()))
	late := []*zktest.Client{s.Client(), s.Client()}
	r1, r2 := s.Queue(s.Ctx, rwlock.New(s.Client(), path).Reader()), s.Queue(s.Ctx, rwlock.New(s.Client(), path).Reader())
	w, r3 := s.Queue(s.Ctx, s.New(late[0])), s.Queue(s.Ctx, rwlock.New(late[1], path).Reader())
	zktest.EventuallyEqual(t, 1+3+3+1+3, s.Watches) // no signal comes from a reader
	s.Release(hold)
	first, second := s.Granted(r1), s.Granted(r2)
	for _, client := range late {
		require.NoError(t, client.Sync(s.Ctx))
		require.Zero(t, client.Events())
	}
	contenders, err := rwlock.New(late[0], path).Contenders(s.Ctx)
	require.NoError(t, err)
	for i, c := range contenders {
		require.Equal(t, i < 2, c.Holds)
	}

	s.Release(second)
	zktest.Silent(t, w, holdtest.Glance)
	s.Release(first)
	hold = s.Granted(w)
	zktest.Silent(t, r3, holdtest.Glance)
	s.Release(hold)
	s.Granted(r3)
}

func TestACutOffReaderKnowsBeforeAWriterIsGranted(t *testing.T) {
	s := scene(t)
	reader := s.Client(zkrecipes.WithSessionTimeout(holdtest.ShortTimeout))
	hold := s.Acquire(rwlock.New(reader, path).Reader())
	writer := s.Queue(s.Ctx, s.New(s.Client()))
	reader.Blackhole()
	s.Granted(writer)
	require.Equal(t, zkrecipes.ErrLost, context.Cause(hold.Context()))
}

func TestADowngradeLetsNoWriterIn(t *testing.T) {
	for name, sameSession := range map[string]bool{"same session": true, "other session": false} {
		t.Run(name, func(t *testing.T) {
			s := scene(t)
			client, other := s.Client(), s.Client()
			if sameSession {
				other = client
			}
			rw := rwlock.New(client, path)
			write := s.Acquire(rw.Writer())
			reader, writer := s.Queue(s.Ctx, rwlock.New(other, path).Reader()), s.Queue(s.Ctx, s.New(other))
			lost := client.LoseReply(faults.Creates("__READ__0000000000"))
			read, err := rw.Downgrade(s.Ctx, write)
			require.NoError(t, err)
			zktest.Receive(t, lost)
			require.Error(t, write.Context().Err())
			require.Equal(t, write.Token(), read.Token())
			s.Release(s.Granted(reader))
			zktest.Silent(t, writer, holdtest.Glance)

			_, err = rw.Downgrade(s.Ctx, write)
			require.ErrorIs(t, err, zkrecipes.ErrLost)
			for _, other := range []*rwlock.Hold{read, nil} {
				_, err = rw.Downgrade(s.Ctx, other)
				require.ErrorIs(t, err, zkrecipes.ErrInvalidArgument)
			}
			s.Release(read)
			s.Granted(writer)
		})
	}
}

// pausing runs a function between a guarded write and its return.
type pausing struct {
	zkrecipes.Conn
	meanwhile func()
}

func (p pausing) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if len(txn.Ops) > 1 {
		defer p.meanwhile()
	}
	return p.Conn.Write(ctx, txn)
}

func TestADowngradeFailsIfTheWriteHoldIsReleasedMeanwhile(t *testing.T) {
	s := scene(t)
	client := s.Client()
	write := s.Acquire(s.New(client))
	next := s.Queue(s.Ctx, s.New(client))
	_, err := rwlock.New(pausing{client, func() { s.Release(write) }}, path).Downgrade(s.Ctx, write)
	require.ErrorIs(t, err, zkrecipes.ErrLost, "the next writer may not have seen the reader")
	s.Granted(next)
	require.Equal(t, 1, s.Contenders())
}

func TestWritersExcludeEveryoneUnderFaults(t *testing.T) {
	s := scene(t)
	clients := []*zktest.Client{s.Client(), s.Client(), s.Client()}
	zktest.Chaos{Seed: 2, NoExpiry: true}.Start(t, clients...)
	const exclusive = 1000
	var inside atomic.Int32
	visit := func(weight int32) {
		total := inside.Add(weight)
		assert.True(t, total < exclusive || total == weight, "%d inside", total)
		assert.NoError(t, clients[0].Sync(s.Ctx))
		inside.Add(-weight)
	}
	var workers sync.WaitGroup
	for worker := range 12 {
		workers.Go(func() {
			rw := rwlock.New(clients[worker%len(clients)], path)
			for round := range 30 {
				var read *rwlock.Hold
				var err error
				if (worker+round)%3 == 0 {
					write := s.Acquire(rw.Writer())
					visit(exclusive)
					read, err = rw.Downgrade(s.Ctx, write)
				} else {
					read, err = rw.Reader().Acquire(s.Ctx)
				}
				if !assert.NoError(t, err) {
					return
				}
				visit(1)
				assert.NoError(t, read.Release(s.Ctx))
			}
		})
	}
	workers.Wait()
	require.Zero(t, s.Contenders())
}

func TestWithCurator(t *testing.T) {
	s := scene(t)
	curator, rw := s.Peer(), rwlock.New(s.Client(), path)
	write := s.Acquire(rw.Writer())
	curator.Join("r", "reader")
	curator.Join("w", "writer")
	reader := s.Queue(s.Ctx, rw.Reader())
	curator.Waits("r")
	read, err := rw.Downgrade(s.Ctx, write)
	require.NoError(t, err)
	curator.Granted("r")
	curator.Leave("r")
	curator.Waits("w")
	s.Release(read)
	curator.Granted("w")
	zktest.Silent(t, reader, holdtest.Glance)
	curator.Leave("w")
	read = s.Granted(reader)

	curator.Join("r2", "reader")
	curator.Granted("r2")
	writer := s.Queue(s.Ctx, rw.Writer())
	s.Release(read)
	zktest.Silent(t, writer, holdtest.Glance)
	curator.Leave("r2")
	s.Granted(writer)
}

func TestAWritersReleaseGrantsInOneRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 4)
		var callers []<-chan holdtest.Outcome
		for i, side := range []func(*rwlock.RWLock) *rwlock.Side{(*rwlock.RWLock).Writer, (*rwlock.RWLock).Writer, (*rwlock.RWLock).Reader, (*rwlock.RWLock).Reader} {
			callers = append(callers, holdtest.Start(t.Context(), side(rwlock.New(clients[i], path))))
			time.Sleep(holdtest.Glance)
		}
		first, start := <-callers[0], time.Now()
		require.NoError(t, first.Hold.Release(t.Context()))
		require.NoError(t, (<-callers[1]).Hold.Release(t.Context()))
		require.NoError(t, errors.Join((<-callers[2]).Err, (<-callers[3]).Err))
		require.Equal(t, 2*holdtest.RoundTrip, time.Since(start))
	})
}

func TestADowngradeSendsNoSignal(t *testing.T) {
	s := scene(t)
	rw := rwlock.New(s.Client(), path)
	write := s.Acquire(rw.Writer())
	writer := s.Queue(s.Ctx, s.New(s.Client()))
	zktest.EventuallyEqual(t, 4, s.Watches)
	read, err := rw.Downgrade(s.Ctx, write)
	require.NoError(t, err)
	zktest.Silent(t, writer, holdtest.Glance)
	s.Release(read)
	s.Granted(writer)
}

func TestReadersOfOneSessionWaitAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clients := holdtest.Fleet(t, 2)
		write, err := rwlock.New(clients[0], path).Writer().Acquire(t.Context())
		require.NoError(t, err)
		first, giveUp := context.WithCancel(t.Context())
		var readers []<-chan holdtest.Outcome
		for _, ctx := range append([]context.Context{first}, slices.Repeat([]context.Context{t.Context()}, 20)...) {
			readers = append(readers, holdtest.Start(ctx, rwlock.New(clients[1], path).Reader()))
			time.Sleep(10 * holdtest.RoundTrip)
		}
		giveUp()
		time.Sleep(10 * holdtest.RoundTrip)
		require.Equal(t, 2, clients[0].Server.Stats().Watches) // both on the writer's node

		start := time.Now()
		require.NoError(t, write.Release(t.Context()))
		for _, reader := range readers[1:] {
			require.NoError(t, (<-reader).Err)
		}
		require.Equal(t, 2*holdtest.RoundTrip, time.Since(start))
	})
}
