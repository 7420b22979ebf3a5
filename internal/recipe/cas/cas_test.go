package cas_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/cas"
	"github.com/zkrecipes/zkrecipes/internal/testing/contend"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const path = "/n"

// increment calls think, if there is one, between each read and its write.
func increment(ctx context.Context, w *cas.Writer, think func()) error {
	return w.Do(ctx, func() error {
		results, err := w.Read(ctx, zkrecipes.DataQuery(path))
		if err != nil {
			return err
		}
		if think != nil {
			think()
		}
		n, _ := strconv.Atoi(string(results[0].Data))
		ops := zkrecipes.SwapOps(path, []byte(strconv.Itoa(n+1)), results[0].Stat.Version)
		_, err = w.Swap(ctx, ops, len(ops))
		return err
	})
}

func writer(conn zkrecipes.Conn) *cas.Writer { return &cas.Writer{Conn: conn, Path: path} }

type world struct {
	*testing.T
	operator *zkrecipestest.Client
}

func simulate(t *testing.T, test func(world)) {
	synctest.Test(t, func(t *testing.T) {
		w := world{t, zkrecipestest.Connect(t)}
		_, err := w.operator.Create(t.Context(), path, nil)
		require.NoError(t, err)
		test(w)
	})
}

func (w world) connect(roundTrip time.Duration) *zkrecipestest.Client {
	client := w.operator.Server.Connect(w.T, zkrecipes.WithSessionTimeout(30*time.Second))
	contend.WarmUp(w.T, client)
	client.Link.SetDelay(roundTrip)
	return client
}

func (w world) node() (int, zkrecipes.Stat) {
	data, stat, err := w.operator.Get(w.Context(), path)
	require.NoError(w, err)
	n, _ := strconv.Atoi(string(data))
	return n, stat
}

// busy keeps a writer at work until stop is called.
func (w world) busy(conn zkrecipes.Conn, rare bool) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			assert.NoError(w, increment(w.Context(), &cas.Writer{Conn: conn, Path: path, Rare: rare}, nil))
		}
	})
	return func() { cancel(); running.Wait() }
}

// stall returns once the client has the first ticket, which it keeps until resume is called.
func (w world) stall(client *zkrecipestest.Client) (resume func() error) {
	first, proceed := make(chan struct{}), make(chan struct{})
	stalled := writer(client)
	_ = stalled.Overtaken()
	think := sync.OnceFunc(func() { close(first); <-proceed })
	done := zktest.Go(func() error { return increment(w.Context(), stalled, think) })
	<-first
	return func() error { close(proceed); return <-done }
}

func TestWithoutContentionASwapIsOneReadAndOneWrite(t *testing.T) {
	simulate(t, func(w world) {
		_, err := w.operator.Create(w.Context(), path+"/a users child", nil)
		require.NoError(w, err)
		client := w.connect(time.Millisecond)
		before := client.Link.Requests()
		for range 10 {
			require.NoError(w, increment(w.Context(), writer(client), nil))
		}
		require.Equal(w, 20, client.Link.Requests()-before)
	})
}

func TestWorkPerSuccessDoesNotGrowWithTheCompetitors(t *testing.T) {
	for _, sessions := range []int{3, 100} {
		simulate(t, func(w world) {
			const each = 5
			clients := make([]*zkrecipestest.Client, sessions)
			requests, events := 0, 0
			for i := range clients {
				clients[i] = w.connect(2 * time.Millisecond)
				requests -= clients[i].Link.Requests()
			}
			var running sync.WaitGroup
			for _, client := range clients {
				running.Go(func() {
					for range each {
						assert.NoError(w, increment(w.Context(), writer(client), nil))
					}
				})
			}
			running.Wait()
			for _, client := range clients {
				requests += client.Link.Requests()
				events += client.Link.Events()
			}
			n, stat := w.node()
			require.Equal(w, sessions*each, n)
			require.LessOrEqual(w, requests, 6*n)
			require.LessOrEqual(w, events, n)
			require.Zero(w, stat.NumChildren, "the last to leave removes the line")
			require.Zero(w, w.operator.Server.Stats().Watches)
		})
	}
}

func TestAFarOrSlowWriterFinishesBesideABusyOne(t *testing.T) {
	for _, rare := range []bool{false, true} {
		for _, thinking := range []time.Duration{0, 3 * time.Second} {
			simulate(t, func(w world) {
				defer w.busy(w.connect(5*time.Millisecond), rare)()
				far := &cas.Writer{Conn: w.connect(50 * time.Millisecond), Path: path, Rare: rare && thinking == 0}
				ctx, cancel := context.WithTimeout(w.Context(), time.Second+2*thinking)
				defer cancel()
				require.NoError(w, increment(ctx, far, func() { time.Sleep(thinking) }))
			})
		}
	}
}

func TestAWriterThatIsCutOffHoldsUpTheLineOnlyBriefly(t *testing.T) {
	for _, rare := range []bool{false, true} {
		simulate(t, func(w world) {
			cutOff := w.connect(time.Millisecond)
			resume := w.stall(cutOff)
			cutOff.Link.Blackhole()
			began := time.Now()
			require.NoError(w, increment(w.Context(), &cas.Writer{Conn: w.connect(time.Millisecond), Path: path, Rare: rare}, nil))
			require.Less(w, time.Since(began), 2*time.Second)

			cutOff.Link.Heal()
			require.NoError(w, resume())
			n, stat := w.node()
			require.Equal(w, 2, n)
			require.Zero(w, stat.NumChildren)
		})
	}
}

func TestAWaiterThatGivesUpLetsNobodyPass(t *testing.T) {
	simulate(t, func(w world) {
		resume := w.stall(w.connect(0))
		ctx, cancel := context.WithCancel(w.Context())
		quitter, patient := w.connect(0), w.connect(0)
		quit := zktest.Go(func() error { return increment(ctx, writer(quitter), nil) })
		synctest.Wait()
		done := zktest.Go(func() error { return increment(w.Context(), writer(patient), nil) })
		synctest.Wait()
		cancel()
		require.True(w, zkrecipes.IsRecoverable(<-quit))
		synctest.Wait()
		require.Empty(w, done)
		require.NoError(w, resume())
		require.NoError(w, <-done)
		n, stat := w.node()
		require.Equal(w, 2, n)
		require.Zero(w, stat.NumChildren)
	})
}

func TestAWaiterWhoseSessionExpiresJoinsAgain(t *testing.T) {
	simulate(t, func(w world) {
		resume, waiter := w.stall(w.connect(0)), w.connect(0)
		done := zktest.Go(func() error { return increment(w.Context(), writer(waiter), nil) })
		synctest.Wait()
		waiter.Link.Expire()
		require.NoError(w, resume())
		require.NoError(w, <-done)
		n, _ := w.node()
		require.Equal(w, 2, n)
	})
}

func TestWritersThatMayNotCreateChildrenStillSwap(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	operator := env.DirectClient()
	_, err := operator.Create(ctx, path, nil, zkrecipes.WithNodeACL(zk.WorldACL(zk.PermRead|zk.PermWrite)...))
	require.NoError(t, err)
	for range 2 {
		overtake := sync.OnceFunc(func() { require.NoError(t, increment(ctx, writer(operator), nil)) })
		require.NoError(t, increment(ctx, writer(env.DirectClient()), overtake))
	}
	data, _, err := operator.Get(ctx, path)
	require.NoError(t, err)
	require.Equal(t, "4", string(data))
}

func TestJoiningNeverCreatesTheNode(t *testing.T) {
	ctx, env := zktest.Context(t), zktest.New(t)
	w := writer(env.DirectClient())
	_ = w.Overtaken()
	results, err := w.Read(ctx, zkrecipes.DataQuery(path))
	require.NoError(t, err)
	require.ErrorIs(t, results[0].Err, zkrecipes.ErrNoNode)
	require.Empty(t, env.Nodes())
}
