package realzk

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"
)

// Config describes a server. The zero value has ZooKeeper's production
// settings, but for unlimited connections and all four-letter words.
type Config struct {
	TickTime    time.Duration // 2s if zero
	NoForceSync bool          // skip fsync
	Settings    []string      // more lines of zoo.cfg; the last for a key wins
	JVMFlags    []string      // such as -Xss1m

	chosen []Setting // see With
}

// ForTests returns a server's settings for tests: sessions of 200ms to 60s, TTL
// nodes, containers swept every 100ms and no fsync.
func ForTests() Config {
	return Config{
		TickTime:    100 * time.Millisecond,
		NoForceSync: true,
		Settings:    []string{"maxSessionTimeout=60000", "preAllocSize=4096"},
		JVMFlags: append(QuickJVM(),
			"-Dzookeeper.extendedTypesEnabled=true",
			"-Dznode.container.checkIntervalMs=100",
			"-Dznode.container.maxPerMinute=1000000",
		),
	}
}

// render returns the text of zoo.cfg.
func (c Config) render(dataDir, addr string) string {
	host, port, _ := net.SplitHostPort(addr)
	lines := []string{
		fmt.Sprint("tickTime=", cmp.Or(c.TickTime, 2*time.Second).Milliseconds()),
		"dataDir=" + filepath.ToSlash(dataDir),
		"clientPortAddress=" + host,
		"clientPort=" + port,
		"maxClientCnxns=0",
		"clientPortListenBacklog=1024",
		"admin.enableServer=false",
		"4lw.commands.whitelist=*",
	}
	if c.NoForceSync {
		lines = append(lines, "forceSync=no")
	}
	return strings.Join(append(lines, c.Settings...), "\n") + "\n"
}

const anyLoopbackPort = "127.0.0.1:0"

// FreeAddr returns a loopback address that nothing listens on just now.
func FreeAddr() (string, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// reserveAddrs returns distinct loopback addresses, which nothing else gets
// until release is called. That is due after an error too.
func reserveAddrs(count int) (addrs []string, release func(), err error) {
	var listeners []net.Listener
	release = func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}
	for range count {
		listener, err := net.Listen("tcp", anyLoopbackPort)
		if err != nil {
			return nil, release, err
		}
		listeners, addrs = append(listeners, listener), append(addrs, listener.Addr().String())
	}
	return addrs, release, nil
}
