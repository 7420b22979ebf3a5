package zkconn

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"
)

// Class says what a caller can do about an error.
type Class int

// The classes of error.
const (
	// Unclassified is an error that did not come from this library.
	Unclassified Class = iota
	// State means that the nodes were not as the call required.
	State
	// Recoverable means that the call changed nothing and may succeed if repeated.
	Recoverable
	// Fatal means that repeating the call cannot help or is not safe.
	Fatal
)

type sentinel struct {
	text   string
	class  Class
	driver error
}

func (s *sentinel) Error() string { return s.text }

// Is lets code that was written for the bare driver keep its checks.
func (s *sentinel) Is(target error) bool { return s.driver != nil && target == s.driver }

// NewError returns a sentinel for a recipe's own error.
func NewError(text string, class Class) error { return &sentinel{text: text, class: class} }

// State errors. Like the others, they match the driver's sentinel of the same
// meaning under errors.Is.
var (
	ErrNoNode          error = &sentinel{"node does not exist", State, zk.ErrNoNode}
	ErrNodeExists      error = &sentinel{"node already exists", State, zk.ErrNodeExists}
	ErrBadVersion      error = &sentinel{"node has another version", State, zk.ErrBadVersion}
	ErrNotEmpty        error = &sentinel{"node has children", State, zk.ErrNotEmpty}
	ErrEphemeralParent error = &sentinel{"an ephemeral node cannot have children", State, zk.ErrNoChildrenForEphemerals}
	ErrQuotaExceeded   error = &sentinel{"quota exceeded", State, nil}
	ErrLost            error = &sentinel{"hold lost", State, nil}
	ErrResultLost      error = &sentinel{"the write was applied, but its result was lost", State, nil}
)

// Recoverable errors.
var (
	ErrConnectionLost error = &sentinel{"no connection to ZooKeeper", Recoverable, zk.ErrConnectionClosed}
	ErrSessionExpired error = &sentinel{"session expired", Recoverable, zk.ErrSessionExpired}
)

// Fatal errors.
var (
	ErrUnknownOutcome  error = &sentinel{"the write may or may not have been applied", Fatal, nil}
	ErrClosed          error = &sentinel{"closed", Fatal, zk.ErrClosing}
	ErrAuthFailed      error = &sentinel{"authentication failed", Fatal, zk.ErrAuthFailed}
	ErrNoAuth          error = &sentinel{"permission denied", Fatal, zk.ErrNoAuth}
	ErrInvalidACL      error = &sentinel{"invalid ACL", Fatal, zk.ErrInvalidACL}
	ErrInvalidPath     error = &sentinel{"invalid path", Fatal, zk.ErrInvalidPath}
	ErrInvalidArgument error = &sentinel{"invalid argument", Fatal, zk.ErrBadArguments}
	ErrTooLarge        error = &sentinel{"too large", Fatal, zk.ErrShortBuffer}
	ErrUnsupported     error = &sentinel{"not supported by the server", Fatal, nil}
	ErrExhausted       error = &sentinel{"counter exhausted", Fatal, nil}
)

// ClassOf returns the class of the outermost sentinel in err. A context that
// ended before anything was applied is recoverable.
func ClassOf(err error) Class {
	if s, ok := errors.AsType[*sentinel](err); ok {
		return s.class
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return Recoverable
	}
	return Unclassified
}

// Because adds a formatted reason to a sentinel.
func Because(sentinel error, format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{sentinel}, args...)...)
}

// Ended returns why ctx ended: an error that matches both ctx.Err() and its
// cause. A cause that is another call's outcome, as in an errgroup, is only
// quoted, or it would pass for the server's answer to this call.
func Ended(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if _, named := errors.AsType[*Error](cause); named || ClassOf(cause) == State && !errors.Is(cause, ErrLost) {
		return fmt.Errorf("%w: %s", err, cause.Error())
	}
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// Error says which operation failed, on which path, and why.
type Error struct {
	// Op is what was being done, such as "create" or "acquire".
	Op string
	// Path is the node or the recipe that it was done to.
	Path string
	// Index is the position of the operation that failed its transaction,
	// or -1 if no single one is to blame.
	Index int
	// Err is the cause.
	Err error
}

func (e *Error) Error() string { return fmt.Sprintf("zkrecipes: %s %q: %v", e.Op, e.Path, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Named wraps a non-nil err with an operation and a path, unless it has them.
func Named(op, path string, err error) error {
	if _, named := errors.AsType[*Error](err); named || err == nil {
		return err
	}
	return &Error{Op: op, Path: path, Index: -1, Err: err}
}
