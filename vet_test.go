package zkrecipes_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// relay passes a connection to the server. Each request after the handshake
// goes through edit, which may change it or return false to hang up.
func (n *network) relay(client net.Conn, edit func(request []byte) bool) {
	server, err := n.server.Dial(context.Background(), "", "")
	if err != nil {
		return
	}
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		_, _ = io.Copy(client, server)
	}()
	for first := true; ; first = false {
		request, err := wire.ReadFrame(client, nil, wire.MaxFrame)
		if err != nil || !first && edit != nil && !edit(request) {
			break
		}
		_, _ = server.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...))
	}
	time.Sleep(time.Millisecond) // lets the last replies out
	server.Close()
	<-replied
}

func opOf(request []byte) wire.OpCode { return wire.OpCode(binary.BigEndian.Uint32(request[4:])) }

func TestAServerThatLacksARequestIsRefusedAtOnce(t *testing.T) {
	for name, code := range map[string]wire.OpCode{
		"getEphemerals": wire.OpGetEphemerals, "multiRead": wire.OpMultiRead,
		"addWatch": wire.OpAddWatch, "removeWatches": wire.OpRemoveWatches,
	} {
		for _, answers := range []bool{true, false} {
			simulate(t, func(t *testing.T, n *network) {
				n.mock("127.0.0.1:2181", func(conn net.Conn) {
					n.relay(conn, func(request []byte) bool {
						if opOf(request) != code {
							return true
						}
						binary.BigEndian.PutUint32(request[4:], 999)
						return answers
					})
				})
				_, err := n.tryConnect(time.Second, "127.0.0.1")
				require.ErrorIs(t, err, zkrecipes.ErrUnsupported)
				assert.ErrorContains(t, err, name)
			})
		}
	}
}
