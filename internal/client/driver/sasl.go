package driver

import (
	"context"
	"fmt"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Mechanism is a way to log in with SASL. The root package's SASLMechanism has the contract.
type Mechanism interface {
	LogIn(ctx context.Context, host string, exchange func(token []byte) ([]byte, error)) error
}

func (l *Link) logIn(ctx context.Context, mechanism Mechanism) error {
	var broken error
	err := mechanism.LogIn(ctx, l.server.host(), func(token []byte) ([]byte, error) {
		// The server cannot take a null token.
		reply, err := l.ask(FirstXid, wire.Op{Code: wire.OpSASL, Data: append([]byte{}, token...)})
		if zkconn.ClassOf(err) != zkconn.Fatal {
			broken = err
		}
		return reply.Data, err
	})
	switch {
	case broken != nil: // whatever the mechanism made of it
		return broken
	case err != nil && zkconn.ClassOf(err) == zkconn.Unclassified:
		return refusal{fmt.Errorf("SASL: %w", err), zkconn.ErrAuthFailed}
	}
	return err
}
