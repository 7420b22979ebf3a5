package driver

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const members = `server.1=zk1:2888:3888:participant;0.0.0.0:2181
server.2=10.0.0.2:2888:3888|10.1.0.2:2888:3888:observer;front2:2182
server.3=[2001:db8::3]:2888:3888:participant;[0:0:0:0:0:0:0:0]:2183
server.4=zk4:2888:3888:participant
server.5=zk5:2888:3888;2185;0.0.0.0:2285
server.6=zk6:2888:3888:participant;localhost:2186
version=100000000`

func TestMembersAreWhereClientsReachThem(t *testing.T) {
	remote, local := server{"zk:2281", "10.0.0.1:2281"}, server{"localhost:2181", "127.0.0.1:2181"}
	assert.Equal(t, "zk1:2181 front2:2182 [2001:db8::3]:2183 zk5:2185", strings.Join(parseMembers(members, remote, false), " "))
	assert.Equal(t, "zk1:2281 front2:2281 [2001:db8::3]:2281 zk5:2281", strings.Join(parseMembers(members, remote, true), " "))
	assert.Contains(t, parseMembers(members, local, false), "localhost:2186")
	assert.Empty(t, parseMembers("", remote, false))
}

func FuzzMembers(f *testing.F) {
	f.Add(members)
	f.Fuzz(func(t *testing.T, config string) {
		for _, name := range parseMembers(config, server{"zk:1", "10.0.0.1:1"}, false) {
			host, _, err := net.SplitHostPort(name)
			assert.NoError(t, err)
			assert.NotEmpty(t, host)
			assert.False(t, isLocal(host))
		}
	})
}
