package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/queue"
	"github.com/zkrecipes/zkrecipes/subtree"
)

// Most are high, to stand apart from those of a COMMAND.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitNoNode      = 66
	exitNoServer    = 69
	exitConflict    = 73
	exitUnknown     = 74
	exitBusy        = 75
	exitLost        = 76
	exitDenied      = 77
	exitCannotRun   = 126
	exitNotFound    = 127
	exitInterrupted = 130
)

const exitCodeHelp = `Exit codes:
  1    failed                          75   held, full, empty, or timed out
  2    bad arguments or input          76   the hold was lost or taken
  66   no such node                    77   permission or login refused
  69   no server                       126  COMMAND cannot be run
  73   conflicts with what is there    127  COMMAND not found
  74   a write may have been applied   130  interrupted
Otherwise, a command that runs a COMMAND exits with its code.`

// codedError is an error that knows its exit code.
type codedError struct {
	error
	code int
}

func (e codedError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), exitUsage}
}

// commandExit is the nonzero code of a command that has spoken for itself.
type commandExit int

func (e commandExit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func cannotStart(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return codedError{err, exitNotFound}
	}
	return codedError{err, exitCannotRun}
}

// The first match counts.
var exitCodes = []codedError{
	{zkrecipes.ErrLost, exitLost},
	{lock.ErrRevoked, exitLost},
	{errOverdue, exitLost},
	{zkrecipes.ErrUnknownOutcome, exitUnknown},
	{zkrecipes.ErrResultLost, exitUnknown},
	{context.Canceled, exitInterrupted},
	{zkrecipes.ErrNoAuth, exitDenied},
	{zkrecipes.ErrAuthFailed, exitDenied},
	{zkrecipes.ErrConnectionLost, exitNoServer},
	{lock.ErrHeld, exitBusy},
	{queue.ErrEmpty, exitBusy},
	{queue.ErrFull, exitBusy},
	{context.DeadlineExceeded, exitBusy},
	{zkrecipes.ErrNoNode, exitNoNode},
	{zkrecipes.ErrNodeExists, exitConflict},
	{zkrecipes.ErrBadVersion, exitConflict},
	{zkrecipes.ErrNotEmpty, exitConflict},
	{lock.ErrMismatch, exitConflict},
	{subtree.ErrInUse, exitConflict},
	{subtree.ErrCounter, exitConflict},
	{subtree.ErrIncomplete, exitConflict},
	{subtree.ErrTokens, exitConflict},
	{subtree.ErrFormat, exitUsage},
	{zkrecipes.ErrInvalidPath, exitUsage},
	{zkrecipes.ErrInvalidACL, exitUsage},
	{zkrecipes.ErrInvalidArgument, exitUsage},
}

func exitCode(err error) int {
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	for _, known := range exitCodes {
		if errors.Is(err, known.error) {
			return known.code
		}
	}
	if status, ok := errors.AsType[commandExit](err); ok {
		return int(status)
	}
	return exitFailed
}
