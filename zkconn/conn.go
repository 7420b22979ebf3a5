// Package zkconn declares [Conn], the wall between the recipes and the client,
// and all that passes through it. Package zkrecipes has the same types under the
// same names, so import this one only to implement a Conn or write a recipe.
//
// Every path that matters is a field of a plain record: [Op], [Query], [Result]
// or [Error]. A wrapper that changes paths rewrites those in Read and Write, and
// passes sessions, owned nodes and watchers through as they are.
package zkconn

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"
)

// Conn is all that a recipe needs. A zkrecipes.Client implements it; embed one
// in a type of your own to trace, meter or restrict a recipe.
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

	// Telemetry is where a recipe records its spans and metrics.
	Telemetry() Telemetry
}

// Telemetry is a client's OpenTelemetry instruments.
type Telemetry struct {
	// Tracer is nil unless the client has a tracer provider.
	Tracer trace.Tracer
	// Meter is nil unless the client has a meter provider.
	Meter metric.Meter
}

// EvidenceLife is how long a sighting of a node stands in for a watch on it.
// A held node is watched from then on. Most holds are shorter, and never pay for that.
const EvidenceLife = 50 * time.Millisecond

// OnLoss says what becomes of a node whose hold is lost while its session lives.
type OnLoss int

const (
	// RemoveOnLoss deletes the node, so a holder that never releases blocks nobody.
	RemoveOnLoss OnLoss = iota
	// KeepOnLoss leaves the node until it is released, so its holder can wind down first.
	KeepOnLoss
)

// ClientState is the condition of a client's connection.
type ClientState int

const (
	// Connecting lasts until the first session stands.
	Connecting ClientState = iota
	// Connected means that requests flow.
	Connected
	// Suspended means that the connection is lost, but the session may live.
	Suspended
	// Expired means that the session has ended and the next is being opened.
	Expired
	// Closed is final. It follows Close, or a server's refusal of the credentials.
	Closed
)

func (s ClientState) String() string {
	return nameOf(s, "connecting", "connected", "suspended", "expired", "closed")
}

// nameOf returns names[value], or the first name if there is no such entry.
func nameOf[T ~int](value T, names ...string) string {
	if value < 0 || int(value) >= len(names) {
		return names[0]
	}
	return names[value]
}
