package holdtest

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

// failing is a wrapper in which one method fails at once.
type failing struct {
	zkrecipes.Conn
	method string
	err    error
	calls  atomic.Int32
	stop   context.CancelFunc
}

const maxCalls = 100

func (f *failing) fails(method string) bool {
	calls := f.calls.Add(1)
	if calls > maxCalls {
		f.stop() // a loop without pauses would stop the simulated clock
	}
	return method == f.method
}

func (f *failing) Session(ctx context.Context) (*zkrecipes.Session, error) {
	if f.fails("Session") {
		return nil, f.err
	}
	return f.Conn.Session(ctx)
}

func (f *failing) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	if f.fails("Read") {
		return nil, f.err
	}
	return f.Conn.Read(ctx, queries...)
}

func (f *failing) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	if f.fails("Write") {
		return zkrecipes.Commit{}, f.err
	}
	return f.Conn.Write(ctx, txn)
}

func (f *failing) Hold(ctx context.Context, node *zkrecipes.OwnedNode, onLoss zkrecipes.OnLoss) (context.Context, error) {
	if f.fails("Hold") {
		return nil, f.err
	}
	return f.Conn.Hold(ctx, node, onLoss)
}

// Paced checks that a call does not spin behind a wrapper that fails at once.
func Paced(t *testing.T, call func(context.Context, zkrecipes.Conn)) {
	for _, method := range []string{"Session", "Read", "Write", "Hold"} {
		for _, err := range []error{zkrecipes.ErrConnectionLost, zkrecipes.ErrSessionExpired, zkrecipes.ErrUnknownOutcome, zkrecipes.ErrLost} {
			synctest.Test(t, func(t *testing.T) {
				ctx, stop := context.WithTimeout(t.Context(), time.Second)
				defer stop()
				conn := &failing{Conn: zkrecipestest.Connect(t), method: method, err: err, stop: stop}
				call(ctx, conn)
				require.LessOrEqual(t, int(conn.calls.Load()), maxCalls, "%s fails with %v", method, err)
			})
		}
	}
}
