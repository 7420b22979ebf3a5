package zkconn

import (
	"fmt"
	"strings"
)

// ServersError says what each server did when the client last tried it. Find it
// with errors.As in the error of a call that ran out of time without a connection.
type ServersError struct {
	// Servers are in the order of the connect string. Those not yet tried are left out.
	Servers []ServerFailure
}

// ServerFailure is why one server gave no connection.
type ServerFailure struct {
	// Name is the host and port as the connect string or the ensemble gives them.
	Name string
	// Address is what was dialed. It is empty if the name could not be resolved.
	Address string
	// Err is what happened. It matches the system's error if there was one, such
	// as syscall.ECONNREFUSED.
	Err error
}

func (f ServerFailure) String() string {
	if f.Address == "" || f.Address == f.Name {
		return fmt.Sprintf("%s: %v", f.Name, f.Err)
	}
	return fmt.Sprintf("%s at %s: %v", f.Name, f.Address, f.Err)
}

func (e *ServersError) Error() string {
	texts := make([]string, len(e.Servers))
	for i, server := range e.Servers {
		texts[i] = server.String()
	}
	return strings.Join(texts, "; ")
}
