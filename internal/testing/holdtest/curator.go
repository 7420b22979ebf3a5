package holdtest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

// Peer is a Curator client whose contenders at [Path] go by names.
type Peer struct {
	*zktest.Curator
	scene *Scene
}

// Peer starts Curator for a test in one of the top-level packages.
func (s *Scene) Peer() Peer {
	return Peer{s.Curator("../internal/testing/holdtest/testdata/Peer.java"), s}
}

// Join returns once the contender is in line. The recipe is mutex, reader, writer, selector or latch.
func (p Peer) Join(name, recipe string) {
	p.scene.T.Helper()
	before := p.scene.Contenders()
	p.Ask("join " + name + " " + recipe + " " + Path)
	zktest.EventuallyEqual(p.scene.T, before+1, p.scene.Contenders)
}

// Granted waits until the contender holds.
func (p Peer) Granted(name string) {
	p.scene.T.Helper()
	zktest.Eventually(p.scene.T, func() bool { return p.Ask("holds "+name) == "true" }, "Curator's %s to hold", name)
}

// Waits checks that the contender is not granted, though it has had time.
func (p Peer) Waits(name string) {
	p.scene.T.Helper()
	for until := time.Now().Add(5 * Glance); time.Now().Before(until); {
		require.Equal(p.scene.T, "false", p.Ask("holds "+name), "Curator's %s holds", name)
	}
}

// Leave makes a holder release, and waits until its node is gone.
func (p Peer) Leave(name string) {
	p.scene.T.Helper()
	before := p.scene.Contenders()
	p.Ask("leave " + name)
	zktest.Eventually(p.scene.T, func() bool { return p.scene.Contenders() < before })
}
