package batch_test

import (
	"context"
	"errors"
	"iter"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/recipe/batch"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

type round = batch.Round[int, int]

// stepped is a queue whose rounds the test serves by hand.
type stepped struct {
	t      *testing.T
	queue  batch.Queue[int, int]
	rounds chan *round
	ended  chan struct{}
}

type outcome struct {
	out int
	err error
}

func step(t *testing.T, test func(*testing.T, *stepped)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &stepped{t: t, rounds: make(chan *round), ended: make(chan struct{})})
	})
}

func (s *stepped) serve(rounds iter.Seq[*round]) {
	for r := range rounds {
		s.rounds <- r
		<-s.ended
	}
}

func (s *stepped) submit(in int) (<-chan outcome, context.CancelFunc) {
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan outcome, 1)
	go func() {
		out, err := s.queue.Submit(ctx, in, s.serve)
		done <- outcome{out, err}
	}()
	synctest.Wait()
	return done, cancel
}

func (s *stepped) end() { s.ended <- struct{}{} }

func inputs(calls []*batch.Call[int, int]) (in []int) {
	for _, call := range calls {
		in = append(in, call.In)
	}
	return in
}

func TestUnansweredCallsWaitAgainInTheirOrder(t *testing.T) {
	step(t, func(t *testing.T, s *stepped) {
		first, _ := s.submit(1)
		s.submit(2)
		s.submit(3)
		last, _ := s.submit(4)
		r := <-s.rounds
		calls := r.Take(func(in int) bool { return in < 4 })
		require.Equal(t, []int{1, 2, 3}, inputs(calls))
		r.Answer(calls[0], 10, nil)
		require.Equal(t, outcome{out: 10}, <-first)
		s.end()

		r = <-s.rounds
		require.Equal(t, []int{2}, inputs(r.Take(func(int) bool { return false })), "one call always fits")
		require.Equal(t, []int{3, 4}, inputs(r.Take(nil)))
		r.Fail(errors.ErrUnsupported)
		require.ErrorIs(t, (<-last).err, errors.ErrUnsupported)
		s.end()
	})
}

func TestOnlyACallInFlightIsInDoubt(t *testing.T) {
	step(t, func(t *testing.T, s *stepped) {
		sent, cancelSent := s.submit(1)
		patient, _ := s.submit(2)
		r := <-s.rounds
		calls := r.Take(nil)
		waiting, cancelWaiting := s.submit(3)
		cancelWaiting()
		require.Equal(t, outcome{err: context.Canceled}, <-waiting)
		cancelSent()
		require.ErrorIs(t, (<-sent).err, zkconn.ErrUnknownOutcome)
		require.NoError(t, r.Context().Err(), "one caller must not fail the other")
		r.Answer(calls[1], 20, nil)
		require.Equal(t, outcome{out: 20}, <-patient)
		s.end()
	})
}

func TestTheLastCallerEndsTheRoundAndHearsItsOutcome(t *testing.T) {
	step(t, func(t *testing.T, s *stepped) {
		done, cancel := s.submit(1)
		r := <-s.rounds
		calls := r.Take(nil)
		cancel()
		<-r.Context().Done()
		later, _ := s.submit(2)
		require.Empty(t, r.Take(nil), "a later call needs a live round")
		r.Answer(calls[0], 10, nil)
		require.Equal(t, outcome{out: 10}, <-done)
		s.end()

		r = <-s.rounds
		require.True(t, r.Offer(20))
		require.False(t, r.Offer(30))
		require.Equal(t, outcome{out: 20}, <-later)
		s.end()
	})
}

func TestARoundEndsWhenItsLastWaitingCallerLeaves(t *testing.T) {
	step(t, func(t *testing.T, s *stepped) {
		done, cancel := s.submit(1)
		r := <-s.rounds
		cancel()
		require.Equal(t, outcome{err: context.Canceled}, <-done)
		<-r.Context().Done()
		s.end()
	})
}
