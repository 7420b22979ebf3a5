//go:build unix && !linux

package main

import "syscall"

// adoptOrphans does nothing: only Linux lets a process keep its grandchildren.
func adoptOrphans() error { return nil }

// signalDescendants reaches those that have stayed in the command's process group.
func signalDescendants(group int, s syscall.Signal, _ ...int) (sent tally) {
	sent.add(syscall.Kill(-group, s))
	return sent
}
