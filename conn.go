package zkrecipes

import (
	"context"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/client/session"
)

// Conn is all that a recipe needs. [Client] implements it; embed one in a type
// of your own to trace, meter or restrict a recipe.
type Conn interface {
	// Session returns the live session, and waits for one if there is none.
	Session(ctx context.Context) (*Session, error)

	// Read runs any number of queries in order, merged and pipelined. Each result
	// has its own error; the call fails only for a bad query, a closed client or
	// an ended context. The results are not one snapshot.
	Read(ctx context.Context, queries ...Query) ([]Result, error)

	// Write applies a transaction once, with its reads pipelined behind it. A nil
	// error means that it applied, even where a result has [ErrResultLost] or a
	// read has failed.
	Write(ctx context.Context, txn Txn) (Commit, error)

	// Hold waits until the session is sure to live on, and returns a context that
	// ends when the node is released. It ends with cause [ErrLost] before the
	// session can have expired, and soon after someone else deletes the node.
	Hold(ctx context.Context, node *OwnedNode, onLoss OnLoss) (context.Context, error)

	// Release ends the node's hold and deletes the node. If ctx ends first, the
	// delete goes on until the node or the session is gone. It is idempotent.
	Release(ctx context.Context, node *OwnedNode) error

	// Logger is where a recipe reports what it cannot return.
	Logger() *zap.Logger
}

// Session is one ZooKeeper session. It has ID, Name (the id in hex), Timeout,
// Context (which ends with it) and Owned (its ephemeral node at a path).
type Session = session.Session

// OwnedNode is an ephemeral node that this client created. It has Path, Session,
// Zxid, Token, Guard and Gone, and for contenders of one session, who can wait
// for each other without a server, Held, Vacated and Notify.
type OwnedNode = session.Ephemeral

// OnLoss says what becomes of a node whose hold is lost while its session lives.
type OnLoss = session.OnLoss

const (
	// RemoveOnLoss deletes the node, so a holder that never releases blocks nobody.
	RemoveOnLoss = session.RemoveOnLoss
	// KeepOnLoss leaves the node until it is released, so its holder can wind down first.
	KeepOnLoss = session.KeepOnLoss
)

// Watcher collects the events of the queries that name it. Ready or Wait tells
// when to read again, Take returns the events, and Close removes the watches.
//
// A watch fires once, except that of a [TreeQuery]. All end with their
// connection, which Take reports as a reset: read and watch again.
type Watcher = session.Watcher

// NewWatcher returns a watcher that watches nothing yet. Close it after use.
func NewWatcher() *Watcher { return session.NewWatcher() }
