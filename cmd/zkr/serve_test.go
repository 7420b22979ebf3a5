//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/idgen"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/testing/testcert"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

func serve(t *testing.T, args ...string) (server *process, addr string) {
	server = start(t, append([]string{"serve", "--listen=0"}, args...)...)
	return server, addressOf(t, server)
}

func addressOf(t *testing.T, server *process) string {
	zktest.Eventually(t, func() bool { return strings.HasSuffix(server.stdout.String(), "\n") }, "an address: %s", &server.stderr)
	return strings.TrimSpace(server.stdout.String())
}

func printed(t *testing.T, args ...string) string {
	p := start(t, args...)
	require.Zero(t, p.exitCode(t), "%s", &p.stderr)
	return p.stdout.String()
}

func TestServeIsDurableAndOnLoopbackByDefault(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", home)
	first, addr := serve(t)
	assert.Regexp(t, `^127\.0\.0\.1:\d+$`, addr)
	printed(t, "-s", addr, "create", "/n", "kept")

	second := start(t, "serve", "--listen=0")
	assert.Equal(t, exitFailed, second.exitCode(t))
	assert.Contains(t, second.stderr.String(), "another server is using it")
	_, inMemory := serve(t, "--memory")
	assert.Equal(t, "zookeeper\n", printed(t, "-s", inMemory, "ls"))

	require.NoError(t, first.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, first.exitCode(t))
	_, addr = serve(t)
	assert.Equal(t, "kept", printed(t, "-s", addr, "get", "/n"))
}

func TestServeTakesATickAndASweepInterval(t *testing.T) {
	_, addr := serve(t, "--memory", "--tick=500ms", "--sweep-interval=10ms")
	conf, err := realzk.FourLetterWord(zktest.Context(t), addr, "conf")
	require.NoError(t, err)
	assert.Contains(t, conf, "\nmaxSessionTimeout=10000\n")

	conn, err := realzk.DialStock(zktest.Context(t), addr)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.CreateTTL("/brief", nil, zk.FlagTTL, zk.WorldACL(zk.PermAll), time.Millisecond)
	require.NoError(t, err)
	zktest.Eventually(t, func() bool {
		found, _, err := conn.Exists("/brief")
		return err == nil && !found
	}, "the sweep")
}

func TestServeWithAnAuthorityAdmitsOnlyItsClients(t *testing.T) {
	ca, dir := testcert.NewAuthority(t), t.TempDir()
	file := func(name string, content ...[]byte) string {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, slices.Concat(content...), 0o600))
		return path
	}
	own, ann := ca.Issue(t, "127.0.0.1"), ca.Issue(t, "ann")
	trust, asAnn := "--tls-ca="+file("ca", ca.CertPEM), "--tls-cert="+file("ann", ann.CertPEM, ann.KeyPEM)
	_, addr := serve(t, "--memory", trust, "--tls-cert", file("cert", own.CertPEM), "--tls-key", file("key", own.KeyPEM))

	printed(t, "-s", addr, trust, asAnn, "create", "/n", "private")
	assert.Equal(t, "private", printed(t, "-s", addr, trust, asAnn, "get", "/n"))
	assert.NotZero(t, start(t, "-s", addr, trust, "ls").exitCode(t))
}

func TestServeRefusesWhatWouldLeaveItOpenOrEmpty(t *testing.T) {
	emptied, foreign := t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(emptied, "znodes.db"), nil, 0o600))
	require.NoError(t, os.Mkdir(filepath.Join(foreign, "version-2"), 0o700))
	for args, cause := range map[[2]string]string{
		{"--memory", "--tls"}:               "needs --tls-cert",
		{"--memory", "--tls-ca=ca.pem"}:     "needs --tls-cert",
		{"--memory", "--tls-cert="}:         "names no file",
		{"--memory", "--tick=-1s"}:          "tick time",
		{"--memory", "--sweep-interval=0s"}: "sweep interval",
		{"--data-dir", emptied}:             "znodes.db is empty",
		{"--data-dir", foreign}:             "Apache ZooKeeper's",
	} {
		server := start(t, "serve", "--listen=0", args[0], args[1])
		assert.NotZero(t, server.exitCode(t))
		assert.Contains(t, server.stderr.String(), cause)
	}
}

func TestServeExitsWhenItsDiskIsFull(t *testing.T) {
	dir := t.TempDir()
	server := startProgram(t, "sh", "-c", `ulimit -f 8192 && exec zkr serve --listen=0 --data-dir "$0"`, dir)
	client, err := zkrecipes.Connect(zktest.Context(t), addressOf(t, server))
	require.NoError(t, err)
	defer client.Close()
	go func() {
		for n := range 20 {
			_, _ = client.Create(t.Context(), fmt.Sprint("/", n), make([]byte, 900_000))
		}
	}()
	assert.Equal(t, exitFailed, server.exitCode(t))
	assert.Contains(t, server.stderr.String(), "file too large")

	_, addr := serve(t, "--data-dir", dir)
	assert.Len(t, printed(t, "-s", addr, "get", "/0"), 900_000)
}

func TestKillingTheServerLosesNothingAcknowledged(t *testing.T) {
	kills := 3
	if os.Getenv("ZKRECIPES_TEST_FULL") == "1" {
		kills = 100
	}
	dir := t.TempDir()
	server, addr := serve(t, "--data-dir", dir)
	var current atomic.Pointer[string] // the port changes, since another test could take a freed one
	current.Store(&addr)
	connect := func() *zkrecipes.Client {
		client, err := zkrecipes.Connect(zktest.Context(t), addr, zkrecipes.WithSessionTimeout(2*time.Second),
			zkrecipes.WithRetryPolicy(zkrecipes.RetryPolicy{MaxDelay: 20 * time.Millisecond}),
			zkrecipes.WithDialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, *current.Load())
			}))
		require.NoError(t, err)
		t.Cleanup(func() { client.Close() })
		return client
	}

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	var successes []*atomic.Int64
	repeat := func(step func() error) {
		count := new(atomic.Int64)
		successes = append(successes, count)
		load.Go(func() {
			for ctx.Err() == nil {
				if err := step(); err == nil {
					count.Add(1)
				} else if ctx.Err() == nil && !zkrecipes.IsRecoverable(err) && !errors.Is(err, zkrecipes.ErrUnknownOutcome) {
					assert.NoError(t, err)
					return
				}
			}
		})
	}
	var written, ids sync.Map
	var serial, lastToken atomic.Int64
	for range 2 {
		client := connect()
		repeat(func() error {
			path := fmt.Sprint("/written/", serial.Add(1))
			_, err := client.Create(ctx, path, []byte(path), zkrecipes.WithParents())
			if err == nil {
				written.Store(path, true)
			}
			return err
		})
		generator := idgen.New(client, "/ids", idgen.WithBlockSize(1))
		repeat(func() error {
			id, err := generator.Next(ctx)
			if err == nil {
				_, seen := ids.Swap(id, true)
				assert.False(t, seen, "id %d came twice", id)
			}
			return err
		})
		repeat(func() error {
			hold, err := lock.New(client, "/lock").Acquire(ctx)
			if err != nil {
				return err
			}
			if last := lastToken.Swap(hold.Token()); hold.Context().Err() == nil {
				assert.Greater(t, hold.Token(), last)
			}
			return hold.Release(ctx)
		})
	}

	for range kills {
		for _, count := range successes {
			before := count.Load()
			zktest.Eventually(t, func() bool { return count.Load() > before+2 }, "progress")
		}
		server.kill()
		var next string
		server, next = serve(t, "--data-dir", dir)
		current.Store(&next)
	}
	stop()
	load.Wait()

	var paths []string
	for path := range written.Range {
		paths = append(paths, path.(string))
	}
	results, err := connect().Read(zktest.Context(t), queries(paths, zkrecipes.DataQuery)...)
	require.NoError(t, err)
	for i, found := range results {
		require.NoError(t, found.Err)
		require.Equal(t, paths[i], string(found.Data))
	}
	t.Logf("%d kills: %d writes, %d ids, %d tokens", kills, len(paths), successes[1].Load()+successes[4].Load(), successes[2].Load()+successes[5].Load())
}
