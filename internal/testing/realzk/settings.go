package realzk

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// Setting is one choice that an operator makes about a server.
type Setting struct {
	name      string
	since     string // the first release that has it, if later than 3.6
	ensemble  bool   // a standalone server would ignore it
	lines     []string
	jvmFlags  []string
	observers int
	masters   bool
}

func (s Setting) String() string { return s.name }

// The digest credentials that may do anything on a server with [Reconfig].
const (
	SuperUser     = "super"
	SuperPassword = "loopback"
)

var (
	// EagerACLCheck makes the client's own server refuse a forbidden write, ahead of the leader.
	EagerACLCheck = Setting{name: "eager-acl", jvmFlags: []string{"-Dzookeeper.enableEagerACLCheck=true"}}
	// OptimizedWatches chooses WatchManagerOptimized.
	OptimizedWatches = Setting{name: "optimized-watches", jvmFlags: []string{
		"-Dzookeeper.watchManagerName=org.apache.zookeeper.server.watch.WatchManagerOptimized",
	}}
	// EnforceQuota refuses writes past a hard quota.
	EnforceQuota = Setting{name: "enforce-quota", since: "3.7", jvmFlags: []string{"-Dzookeeper.enforceQuota=true"}}
	// LocalSessions keeps each session on its server, where it cannot own ephemeral nodes.
	LocalSessions = Setting{name: "local-sessions", ensemble: true, lines: []string{"localSessionsEnabled=true"}}
	// UpgradingLocalSessions makes a local session global at its first ephemeral node.
	UpgradingLocalSessions = Setting{name: "upgrading-local-sessions", ensemble: true, lines: []string{
		"localSessionsEnabled=true", "localSessionsUpgradingEnabled=true",
	}}
	// Observer adds a server that does not vote and syncs from the leader.
	Observer = Setting{name: "observer", ensemble: true, observers: 1}
	// ObserverBehindFollower adds one that syncs from a follower's observerMasterPort.
	// In one ensemble with it, all observers do.
	ObserverBehindFollower = Setting{name: "observer-behind-follower", ensemble: true, observers: 1, masters: true}
	// Reconfig lets [SuperUser] change the ensemble's members. It does not work
	// with [StartProxiedEnsemble], whose servers each have their own list.
	Reconfig = Setting{name: "reconfig", ensemble: true, lines: []string{"reconfigEnabled=true", "standaloneEnabled=false"}, jvmFlags: []string{
		"-Dzookeeper.DigestAuthenticationProvider.superDigest=" + zk.DigestACL(zk.PermAll, SuperUser, SuperPassword)[0].ID,
	}}
)

// Throttle refuses a request that has queued for longer than wait, which is at
// least a millisecond (throttledOpWaitTime).
func Throttle(wait time.Duration) Setting {
	return Setting{name: fmt.Sprint("throttle=", wait), since: "3.7", jvmFlags: []string{
		fmt.Sprint("-Dzookeeper.throttled_op_wait_time=", wait.Milliseconds()),
	}}
}

// MaxInFlight makes requests queue while this many are being processed, and look
// again after stall. With [Throttle], a low limit gets a burst refused.
func MaxInFlight(requests int, stall time.Duration) Setting {
	return Setting{name: fmt.Sprint("max-in-flight=", requests), jvmFlags: []string{
		fmt.Sprint("-Dzookeeper.request_throttle_max_requests=", requests),
		fmt.Sprint("-Dzookeeper.request_throttle_stall_time=", stall.Milliseconds()),
	}}
}

// EnforceAuth closes sessions that have not authenticated by one of the schemes, such as "digest".
func EnforceAuth(schemes ...string) Setting {
	list := strings.Join(schemes, ",")
	return Setting{name: "enforce-auth=" + list, since: "3.7", jvmFlags: []string{
		"-Dzookeeper.enforce.auth.enabled=true", "-Dzookeeper.enforce.auth.schemes=" + list,
	}}
}

// Heap limits the JVM's heap. A server that exhausts it exits, as under zkServer.sh.
func Heap(megabytes int) Setting {
	return Setting{name: fmt.Sprintf("heap=%dm", megabytes), jvmFlags: []string{fmt.Sprintf("-Xmx%dm", megabytes), "-XX:+ExitOnOutOfMemoryError"}}
}

// Line is any line of zoo.cfg, such as "snapCount=100".
func Line(line string) Setting { return Setting{name: line, lines: []string{line}} }

// Property is any system property, such as "jute.maxbuffer=4096".
func Property(property string) Setting {
	return Setting{name: property, jvmFlags: []string{"-D" + property}}
}

// Supported reports whether the servers' release has the setting.
func (s Setting) Supported() bool { return s.since == "" || !Before(s.since) }

// With returns the configuration with more settings.
func (c Config) With(settings ...Setting) Config {
	c.chosen = slices.Concat(c.chosen, settings)
	for _, s := range settings {
		c.Settings = slices.Concat(c.Settings, s.lines)
		c.JVMFlags = slices.Concat(c.JVMFlags, s.jvmFlags)
	}
	return c
}

// check refuses settings that the server would silently ignore.
func (c Config) check(ensemble bool) error {
	for _, s := range c.chosen {
		if s.ensemble && !ensemble {
			return fmt.Errorf("%v needs an ensemble", s)
		}
		if !s.Supported() {
			return fmt.Errorf("%v needs ZooKeeper %s, not %s: %w", s, s.since, Version(), errors.ErrUnsupported)
		}
	}
	return nil
}

// observers returns their number, and whether followers serve them.
func (c Config) observers() (count int, masters bool) {
	for _, s := range c.chosen {
		count, masters = count+s.observers, masters || s.masters
	}
	return count, masters
}
