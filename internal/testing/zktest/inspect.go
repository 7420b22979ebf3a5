package zktest

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// Watches counts the Env's watches at the server. Real ZooKeeper lists data,
// exists and persistent watches but not those on children, and only those inside
// the chroot are the Env's. The embedded server counts every watch, and a
// persistent one twice unless it is recursive. So expect exact figures for data
// watches only.
func (e *Env) Watches() int {
	e.t.Helper()
	if !e.Real() {
		return e.Server.Stats().Watches
	}
	watches := 0
	for _, server := range e.servers {
		// Each path is followed by one indented line for each session.
		listing, err := realzk.FourLetterWord(Context(e.t), server, "wchp")
		assert.NoError(e.t, err)
		assert.False(e.t, strings.HasPrefix(listing, "wchp"), "the server refuses: %s", listing)
		inside := false
		for line := range strings.Lines(listing) {
			if !strings.HasPrefix(line, "\t") {
				inside = strings.HasPrefix(line, e.Root)
			} else if inside {
				watches++
			}
		}
	}
	return watches
}

// Ephemerals counts the ephemeral nodes inside the chroot, which leaves out a
// client's receipts. Like Nodes and Children it reads through Raw, so give that
// credentials if an ACL needs them.
func (e *Env) Ephemerals() (count int) {
	e.t.Helper()
	e.walk("/", func(_ string, stat *zk.Stat) {
		if stat.EphemeralOwner != 0 {
			count++
		}
	})
	return count
}

// Nodes returns the path of every node inside the chroot, as clients name it.
func (e *Env) Nodes() (paths []string) {
	e.t.Helper()
	e.walk("/", func(path string, _ *zk.Stat) { paths = append(paths, path) })
	return slices.DeleteFunc(paths, func(path string) bool { return path == "/" })
}

// Children returns the sorted names under a client's path, and none if it is missing.
func (e *Env) Children(path string) []string {
	e.t.Helper()
	names, _ := e.list(path)
	return names
}

// SweepContainers has the server reap the emptied container at a client's path,
// and waits until it is gone. The embedded server reaps only on request; real
// ZooKeeper does so all the time.
func (e *Env) SweepContainers(path string) {
	e.t.Helper()
	Eventually(e.t, func() bool {
		if !e.Real() {
			e.Server.SweepContainers()
		}
		exists, _, err := e.raw.Exists(e.Path(path))
		return err == nil && !exists
	}, "the container %s to be reaped", path)
}

func (e *Env) walk(path string, visit func(string, *zk.Stat)) {
	e.t.Helper()
	names, stat := e.list(path)
	if stat != nil {
		visit(path, stat)
	}
	for _, name := range names {
		e.walk(zpath.Join(path, name), visit)
	}
}

func (e *Env) list(path string) (names []string, stat *zk.Stat) {
	e.t.Helper()
	var err error
	poll(func() bool { // Raw may be reconnecting after a restart
		names, stat, err = e.raw.Children(e.Path(path))
		return !errors.Is(err, zk.ErrConnectionClosed) && !errors.Is(err, zk.ErrNoServer)
	})
	if errors.Is(err, zk.ErrNoNode) || !assert.NoError(e.t, err, "list %s", path) {
		return nil, nil
	}
	slices.Sort(names)
	return names, stat
}
