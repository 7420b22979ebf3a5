package zkrecipes_test

import (
	"encoding/binary"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/wire"
)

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
