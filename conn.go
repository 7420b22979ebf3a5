package zkrecipes

import "github.com/zkrecipes/zkrecipes/zkconn"

// Conn is all that a recipe needs. [Client] implements it; embed one in a type
// of your own to trace, meter or restrict a recipe. See [zkconn.Conn].
type Conn = zkconn.Conn

// Session is one ZooKeeper session. See [zkconn.Session].
type Session = zkconn.Session

// OwnedNode is an ephemeral node that this client created. See [zkconn.OwnedNode].
type OwnedNode = zkconn.OwnedNode

// OnLoss says what becomes of a node whose hold is lost while its session lives.
type OnLoss = zkconn.OnLoss

const (
	// RemoveOnLoss deletes the node, so a holder that never releases blocks nobody.
	RemoveOnLoss = zkconn.RemoveOnLoss
	// KeepOnLoss leaves the node until it is released, so its holder can wind down first.
	KeepOnLoss = zkconn.KeepOnLoss
)

// Telemetry is a client's OpenTelemetry instruments. See [zkconn.Telemetry].
type Telemetry = zkconn.Telemetry

// Watcher collects the events of the queries that name it. See [zkconn.Watcher].
type Watcher = zkconn.Watcher

// NewWatcher returns a watcher that watches nothing yet. Close it after use.
func NewWatcher() *Watcher { return zkconn.NewWatcher() }
