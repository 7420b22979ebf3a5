package embedded

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

func dialLink(t *testing.T, link *Link) *peer {
	conn, err := link.Dial(t.Context(), "", "")
	require.NoError(t, err)
	return newPeer(t, conn)
}

func TestLinkBreaksOnlyItsOwnClient(t *testing.T) {
	srv := start(t)
	link, bystander := srv.NewLink(), dialTCP(t, srv.NewLink().Addr()).open(testTimeout)
	p := dialTCP(t, link.Addr()).open(testTimeout)
	p.must(create("/e", zkconn.Ephemeral))
	require.Equal(t, p.session.SessionID, link.SessionID())

	link.Cut()
	require.Empty(t, p.readToEnd())
	p = dialTCP(t, link.Addr()).resume(p)
	link.Refuse()
	require.Empty(t, p.readToEnd())
	require.Empty(t, dialTCP(t, link.Addr()).readToEnd())
	link.Heal()
	require.True(t, dialTCP(t, link.Addr()).resume(p).has("/e"))

	link.Expire()
	require.False(t, bystander.has("/e"))
}

func TestBlackholedClientNeverHearsOfItsExpiry(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		link := srv.NewLink()
		p := dialLink(t, link).open(time.Second)
		link.Blackhole()
		for range 2 {
			p.send(wire.OpPing, opBody(wire.Op{Code: wire.OpPing}))
			p.requireSilence()
		}
		require.Zero(t, srv.Stats().Sessions)
		require.NoError(t, srv.Close())
		require.Empty(t, p.readToEnd())
	})
}

func TestLostReplyLeavesTheWriteApplied(t *testing.T) {
	inBubble(t, func(t *testing.T, srv *Server) {
		link := srv.NewLink()
		p := dialLink(t, link).open(testTimeout)
		lost := link.LoseReply(Creates("/b"))
		p.must(create("/a", zkconn.Persistent))
		p.send(wire.OpCreate2, opBody(create("/b", zkconn.Persistent)))
		<-lost
		require.Empty(t, p.readToEnd())
		require.True(t, dialLink(t, link).resume(p).has("/b"))
	})
}

func TestHeldRequestIsAppliedOnReleaseUnlessTheSessionMoved(t *testing.T) {
	for _, moved := range []bool{false, true} {
		inBubble(t, func(t *testing.T, srv *Server) {
			link, observer := srv.NewLink(), connect(t, srv)
			p := dialLink(t, link).open(testTimeout)
			held := link.Hold(AnyWrite())
			p.send(wire.OpCreate2, opBody(create("/a", zkconn.Persistent)))
			<-held.Arrived()
			require.False(t, observer.has("/a"))
			if moved {
				dial(t, srv).resume(p)
			}
			held.Release()
			synctest.Wait()
			require.Equal(t, !moved, observer.has("/a"))
		})
	}
}

func TestLinkWithoutAPortHasNoAddressUntilItGetsOne(t *testing.T) {
	srv := start(t)
	link := srv.NewLink()
	link.listenAddr = srv.Addr() // taken
	require.Empty(t, link.Addr())
	link.listenAddr = anyLoopbackPort
	require.True(t, dialTCP(t, link.Addr()).open(testTimeout).has("/"))
	require.Equal(t, link.Addr(), link.Addr())
}
