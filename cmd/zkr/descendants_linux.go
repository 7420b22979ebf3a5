package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// inheritedChildren are not a command's: a shell started them before it became zkr by exec.
var inheritedChildren []procEntry

// adoptOrphans makes this process the parent of any descendant whose own parent
// ends. So none gets away, whatever group or session it moves to.
var adoptOrphans = sync.OnceValue(func() error {
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil {
		inheritedChildren = childrenByParent()[os.Getpid()]
	}
	return os.NewSyscallError("become a subreaper", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
})

type procEntry struct {
	pid, group int
	zombie     bool
}

func childrenByParent() map[int][]procEntry {
	children := map[int][]procEntry{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		var state string
		var parent, group int
		// The fields follow the program's name, which may itself hold parentheses.
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group); err == nil {
			children[parent] = append(children[parent], procEntry{pid, group, state == "Z"})
		}
	}
	return children
}

// signalDescendants signals each descendant once, but not the spared children and
// theirs. The command's own group goes first, as that takes no search.
func signalDescendants(group int, s syscall.Signal, spared ...int) (sent tally) {
	_ = syscall.Kill(-group, s)
	children := childrenByParent()
	pending := slices.DeleteFunc(children[os.Getpid()], func(child procEntry) bool {
		return slices.Contains(spared, child.pid) || slices.ContainsFunc(inheritedChildren, func(inherited procEntry) bool { return inherited.pid == child.pid })
	})
	for len(pending) > 0 {
		next := pending[0]
		pending = append(pending[1:], children[next.pid]...)
		delete(children, next.pid)
		own := s
		if next.group == group {
			own = 0
		}
		if err := syscall.Kill(next.pid, own); !next.zombie {
			sent.add(err)
		}
	}
	return sent
}
