// Package args refuses the bad arguments that any recipe can be given.
package args

import (
	"cmp"

	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// The errors for a nil argument.
var (
	ErrNilConn     = Invalid("the connection is nil")
	ErrNilOption   = Invalid("an option is nil")
	ErrNilFunction = Invalid("the function is nil")
)

// Invalid returns zkconn.ErrInvalidArgument with a reason.
func Invalid(format string, values ...any) error {
	return zkconn.Because(zkconn.ErrInvalidArgument, format, values...)
}

// Check refuses a nil connection and a bad path.
func Check(conn zkconn.Conn, path string) error {
	if conn == nil {
		return ErrNilConn
	}
	if err := zpath.Validate(path, false); err != nil {
		return zkconn.Because(zkconn.ErrInvalidPath, "%w", err)
	}
	return nil
}

// Apply applies the options to target, up to one that is nil.
func Apply[T any, Option ~func(T)](target T, options []Option) error {
	for _, apply := range options {
		if apply == nil {
			return ErrNilOption
		}
		apply(target)
	}
	return nil
}

// Place is where a recipe lives. A constructor does no I/O and returns no error,
// so it keeps here what was wrong with its arguments.
type Place struct {
	Conn zkconn.Conn
	Dir  string

	invalid error
}

// Refuse makes every call fail.
func (p *Place) Refuse(format string, values ...any) { p.invalid = Invalid(format, values...) }

// Check refuses bad arguments before anything is sent.
func (p *Place) Check() error { return cmp.Or(Check(p.Conn, p.Dir), p.invalid) }

// Configure applies a recipe's options to the target that has the place.
func Configure[T any, Option ~func(T)](p *Place, target T, options []Option) {
	if err := Apply(target, options); err != nil {
		p.invalid = err
	}
}
