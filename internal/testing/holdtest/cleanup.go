package holdtest

import (
	"context"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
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

	"a persistent node with a contender's name is an error that names it": func(s *Scene) {
		l := s.New(s.Client())
		hold := s.Acquire(l)
		oldest := Path + "/" + slices.MinFunc(s.Children(Path), func(a, b string) int { return strings.Compare(a[len(a)-10:], b[len(b)-10:]) })
		_, err := s.Raw().Multi(&zk.DeleteRequest{Path: s.Path(oldest), Version: -1}, &zk.CreateRequest{Path: s.Path(oldest), Acl: zk.WorldACL(zk.PermAll)})
		require.NoError(s.T, err)
		if hold.Guard().Path == oldest {
			s.Lost(hold)
		}
		for _, acquire := range []func(context.Context) (*lock.Hold, error){l.TryAcquire, l.Acquire} {
			_, err = acquire(s.Ctx)
			require.ErrorIs(s.T, err, lock.ErrMismatch)
			require.ErrorContains(s.T, err, oldest)
		}
		require.Equal(s.T, 1, s.Contenders())
	},

	"nil arguments are errors": func(s *Scene) {
		require.ErrorIs(s.T, s.New(s.Client()).Do(s.Ctx, nil), zkrecipes.ErrInvalidArgument)
		_, err := s.New(nil).Acquire(s.Ctx)
		require.ErrorIs(s.T, err, zkrecipes.ErrInvalidArgument)
		var none *lock.Hold
		require.ErrorIs(s.T, none.Release(s.Ctx), zkrecipes.ErrInvalidArgument)
		require.Error(s.T, none.Context().Err())
		_, err = s.Client().Transact(s.Ctx, none.Guard(), zkrecipes.CreateOp("/late", nil))
		require.Error(s.T, err)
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
