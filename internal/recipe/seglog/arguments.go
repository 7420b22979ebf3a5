package seglog

import (
	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Apply applies options to a recipe's settings, and refuses a nil one.
func Apply[C any, O ~func(*C)](config *C, options []O) error {
	for i, apply := range options {
		if apply == nil {
			return zkconn.Because(zkrecipes.ErrInvalidArgument, "option %d is nil", i+1)
		}
		apply(config)
	}
	return nil
}

// CheckArguments refuses a nil connection or codec. Without a codec every entry
// would pass for undecodable.
func CheckArguments[T any](conn zkrecipes.Conn, c codec.Codec[T]) error {
	switch {
	case conn == nil:
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "the connection is nil")
	case c == nil:
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "%w", codec.ErrNil)
	}
	return nil
}
