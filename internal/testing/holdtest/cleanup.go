package holdtest

import (
	"context"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

var cleanUpCases = map[string]func(*Scene){
	"a create whose reply is lost leaves one node": func(s *Scene) {
		client := s.Client()
		hold := s.Acquire(s.New(s.Client())) // so that the directory exists
		lost := client.LoseReply(faults.Creates(Path))
		search := client.CutBefore(faults.Checks(""))
		outcome := Start(s.Ctx, s.New(client))
		zktest.Receive(s.T, lost)
		zktest.Receive(s.T, search)
		s.Release(hold)
		hold = s.Granted(outcome)
		require.Equal(s.T, 1, s.Contenders())
		s.Release(hold)
		s.Acquire(s.New(s.Client()))
	},

	"a cancelled wait leaves no node": func(s *Scene) {
		hold := s.Acquire(s.New(s.Client()))
		ctx, cancel := context.WithCancel(s.Ctx)
		client := s.Client()
		waiter := s.Queue(ctx, s.New(client))
		client.Cut()
		cancel()
		require.ErrorIs(s.T, zktest.Receive(s.T, waiter).Err, context.Canceled)
		s.Release(hold)
		s.Acquire(s.New(s.Client()))
		require.Equal(s.T, 1, s.Contenders())
	},

	"a create that outlives its caller is undone": func(s *Scene) {
		client := s.Client()
		hold := s.Acquire(s.New(s.Client()))
		create, removal := client.HoldRequest(faults.Creates(Path)), client.HoldRequest(faults.Deletes(Path))
		ctx, cancel := context.WithCancel(s.Ctx)
		waiter := Start(ctx, s.New(client))
		zktest.Receive(s.T, create.Arrived())
		cancel()
		err := zktest.Receive(s.T, waiter).Err
		require.ErrorIs(s.T, err, context.Canceled)
		require.NotErrorIs(s.T, err, zkrecipes.ErrUnknownOutcome)
		create.Release()
		zktest.Receive(s.T, removal.Arrived())
		removal.Release()
		s.Release(hold)
		s.Acquire(s.New(s.Client()))
	},

	"a release during an outage completes later": func(s *Scene) {
		client := s.Client()
		hold, session := s.Acquire(s.New(client)), client.SessionID()
		next := s.Queue(s.Ctx, s.New(s.Client()))
		client.Refuse()
		require.Error(s.T, hold.Release(cancelled()))
		client.Heal()
		s.Granted(next)
		s.Release(hold)
		require.Equal(s.T, session, client.SessionID())
	},

	"attempts that fail after their create do not pile up": func(s *Scene) {
		client := s.Client()
		s.Acquire(s.New(s.Client()))
		l := s.New(failingReads{client})
		for range 1000 {
			_, err := l.Acquire(s.Ctx)
			require.ErrorIs(s.T, err, zkrecipes.ErrNoAuth)
		}
		require.Equal(s.T, 1, s.Contenders())
	},
}

// failingReads is a Conn as a user could wrap it.
type failingReads struct{ zkrecipes.Conn }

func (failingReads) Read(context.Context, ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	return nil, zkrecipes.ErrNoAuth
}
