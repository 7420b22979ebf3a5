package zkrecipes

import "github.com/zkrecipes/zkrecipes/zkconn"

// Error says which operation failed, on which path, and why. See [zkconn.Error].
type Error = zkconn.Error

// State errors. Like the others, they match the driver's sentinel of the same
// meaning under errors.Is.
var (
	ErrNoNode          = zkconn.ErrNoNode
	ErrNodeExists      = zkconn.ErrNodeExists
	ErrBadVersion      = zkconn.ErrBadVersion
	ErrNotEmpty        = zkconn.ErrNotEmpty
	ErrEphemeralParent = zkconn.ErrEphemeralParent
	ErrQuotaExceeded   = zkconn.ErrQuotaExceeded
	// ErrLost is the cause of a hold's context when the hold ends without a
	// release, and the error of a write that an ended hold guards.
	ErrLost = zkconn.ErrLost
	// ErrResultLost says that a write was applied, but that what it returned,
	// such as a sequence number, went missing with its reply.
	ErrResultLost = zkconn.ErrResultLost
)

// Recoverable errors.
var (
	// ErrConnectionLost comes with the context's error when a call ran out of time in an outage.
	ErrConnectionLost = zkconn.ErrConnectionLost
	// ErrSessionExpired says that the session ended before a write was applied.
	ErrSessionExpired = zkconn.ErrSessionExpired
)

// Fatal errors.
var (
	// ErrUnknownOutcome says that the session or the context ended with a write
	// in flight, or that its reply and its receipt were both lost. Read the state
	// before repeating the write.
	ErrUnknownOutcome  = zkconn.ErrUnknownOutcome
	ErrClosed          = zkconn.ErrClosed
	ErrAuthFailed      = zkconn.ErrAuthFailed
	ErrNoAuth          = zkconn.ErrNoAuth
	ErrInvalidACL      = zkconn.ErrInvalidACL
	ErrInvalidPath     = zkconn.ErrInvalidPath
	ErrInvalidArgument = zkconn.ErrInvalidArgument
	ErrTooLarge        = zkconn.ErrTooLarge
	ErrUnsupported     = zkconn.ErrUnsupported
	// ErrExhausted says that one of ZooKeeper's 32-bit counters ran out and
	// cannot be restarted safely.
	ErrExhausted = zkconn.ErrExhausted
)

// IsState reports whether the nodes were not as the call required.
func IsState(err error) bool { return zkconn.ClassOf(err) == zkconn.State }

// IsRecoverable reports whether the call changed nothing and may succeed if repeated.
func IsRecoverable(err error) bool { return zkconn.ClassOf(err) == zkconn.Recoverable }

// IsFatal reports whether repeating the call cannot help or is not safe.
func IsFatal(err error) bool { return zkconn.ClassOf(err) == zkconn.Fatal }
