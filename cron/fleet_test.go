package cron_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/cron"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

const (
	path     = "/jobs/report"
	minutely = "* * * * *"
)

func TestMain(m *testing.M) { zktest.Main(m) }

type work = func(context.Context, cron.Tick) error

func instant(context.Context, cron.Tick) error { return nil }

func untilStopped(ctx context.Context, _ cron.Tick) error {
	<-ctx.Done()
	return ctx.Err()
}

// fleet runs jobs in simulated time, which starts at midnight. It fails the test
// if runs overlap or a token does not rise.
type fleet struct {
	t      *testing.T
	server *zkrecipestest.Server
	began  time.Time
	inside atomic.Int32

	mu    sync.Mutex
	token int64
	runs  []string
}

func simulate(t *testing.T, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) { test(t, &fleet{t: t, server: zkrecipestest.NewServer(t), began: time.Now()}) })
}

func (f *fleet) connect() *zkrecipestest.Client {
	client := f.server.Connect(f.t, zkrecipes.WithSessionTimeout(zktest.SessionTimeout))
	client.Link.SetDelay(2 * time.Millisecond)
	return client
}

// observed notes each run as its tick's minute, with r for a repeat and g after a gap.
func (f *fleet) observed(do work) work {
	return func(ctx context.Context, tick cron.Tick) error {
		assert.EqualValues(f.t, 1, f.inside.Add(1))
		defer f.inside.Add(-1)
		note := fmt.Sprint(tick.Time.Sub(f.began).Minutes())
		if tick.Repeat {
			note += "r"
		}
		if tick.AfterGap {
			note += "g"
		}
		f.mu.Lock()
		assert.Greater(f.t, tick.Token(), f.token)
		f.token, f.runs = tick.Token(), append(f.runs, note)
		f.mu.Unlock()
		return do(ctx, tick)
	}
}

// start returns a function that stops the process and waits for it.
func (f *fleet) start(job *cron.Job, do work) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := zktest.Go(func() error { return job.Run(ctx, f.observed(do)) })
	stop = sync.OnceFunc(func() {
		cancel()
		assert.ErrorIs(f.t, <-done, context.Canceled)
	})
	f.t.Cleanup(stop)
	time.Sleep(100 * time.Millisecond)
	return stop
}

// at sleeps until so many minutes past midnight, and returns all runs so far.
func (f *fleet) at(minutes float64) string {
	time.Sleep(time.Until(f.began.Add(time.Duration(minutes * float64(time.Minute)))))
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.runs, " ")
}

// skewed shows a server whose clock differs from the process's.
type skewed struct {
	zkrecipes.Conn
	ahead *atomic.Int64 // milliseconds
}

func (s skewed) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	commit, err := s.Conn.Write(ctx, txn)
	for i := range commit.Results {
		commit.Results[i].Stat.Mtime += s.ahead.Load()
	}
	return commit, err
}
