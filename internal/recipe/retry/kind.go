// Package retry has the one classification of errors that recipes act on, and
// the one loop that repeats a step.
package retry

import (
	"errors"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Kind is a set of reasons for a failure.
type Kind uint8

// An error has at most one of these.
const (
	// Outage is a call that ran out of time without a connection. Nothing was applied.
	Outage Kind = 1 << iota
	// Expired is a session that ended before the write was applied.
	Expired
	// InDoubt is a write that may have been applied, or was but lost its result.
	InDoubt
	// Conflict is a node that was not as the step had read it.
	Conflict
	// Lost is a hold, or a place in a line, that has ended.
	Lost
	// Closed is a client, or something opened on it, that is closed for good.
	Closed
)

const (
	// Unapplied is safe to repeat for any step.
	Unapplied = Outage | Expired
	// Interrupted is safe to repeat for a step that starts from what is stored.
	Interrupted = Unapplied | InDoubt
)

// Is reports whether err is of one of the kinds.
func Is(err error, kinds Kind) bool { return err != nil && kindOf(err)&kinds != 0 }

// kindOf takes the first match, since an error also matches its cause: a write
// may be in doubt because its session expired.
func kindOf(err error) Kind {
	switch {
	case isAny(err, zkconn.ErrClosed, zkconn.ErrAuthFailed):
		return Closed
	case isAny(err, zkconn.ErrUnknownOutcome, zkconn.ErrResultLost):
		return InDoubt
	case errors.Is(err, zkconn.ErrLost):
		return Lost
	case errors.Is(err, zkconn.ErrSessionExpired):
		return Expired
	case zkconn.ClassOf(err) == zkconn.Recoverable:
		return Outage
	case isAny(err, zkconn.ErrNoNode, zkconn.ErrNodeExists, zkconn.ErrBadVersion, zkconn.ErrNotEmpty):
		return Conflict
	}
	return 0
}

// Ignore returns nil in place of an error that matches one of the harmless ones.
func Ignore(err error, harmless ...error) error {
	if isAny(err, harmless...) {
		return nil
	}
	return err
}

func isAny(err error, sentinels ...error) bool {
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			return true
		}
	}
	return false
}
