//go:build unix

package main

import (
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

// stubborn leaves a grandchild that ignores SIGTERM and holds the pulse $1 open.
const stubborn = `(trap '' TERM; exec 3>"$1"; echo ready; sleep 90) & `

func eachHolder(t *testing.T, test func(t *testing.T, env *zktest.Env, verb string)) {
	for _, verb := range []string{"lock", "elect"} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			test(t, zktest.New(t), verb)
		})
	}
}

func TestTheGroupIsDeadBeforeAnotherIsGranted(t *testing.T) {
	eachHolder(t, func(t *testing.T, env *zktest.Env, verb string) {
		proxy := newProxy(t, env)
		pulse, alive := newPulse(t)
		holder := start(t, verb, "/l", "-s", proxy.Addr()+env.Root, "--session-timeout=6s", "--", "sh", "-c", stubborn+"wait", "sh", pulse)
		holder.stdout.await(t, "ready")
		require.True(t, alive())

		proxy.Blackhole()
		_, err := lock.New(env.DirectClient(), "/l").Acquire(zktest.Context(t))
		require.NoError(t, err)
		assert.False(t, alive())
		assert.Equal(t, exitLost, holder.exitCode(t))
	})
}

func TestTheGraceComesOutOfTheLease(t *testing.T) {
	eachHolder(t, func(t *testing.T, env *zktest.Env, verb string) {
		proxy := newProxy(t, env)
		pulse, alive := newPulse(t)
		// It needs several times the usual grace of 125 ms.
		script := `trap 'sleep 0.5; echo flushed' TERM; ` + stubborn + "wait"
		holder := start(t, verb, "/l", "-s", proxy.Addr()+env.Root, "--session-timeout=8s", "--grace=2s", "--", "sh", "-c", script, "sh", pulse)
		holder.stdout.await(t, "ready")

		proxy.Blackhole()
		_, err := lock.New(env.DirectClient(), "/l").Acquire(zktest.Context(t))
		require.NoError(t, err)
		assert.False(t, alive())
		assert.Equal(t, exitLost, holder.exitCode(t))
		assert.Contains(t, holder.stdout.String(), "flushed")
	})
}

func newProxy(t *testing.T, env *zktest.Env) *faults.Proxy {
	server, _, _ := strings.Cut(strings.TrimSuffix(env.Addr(), env.Root), ",")
	proxy, err := faults.NewProxy(server)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

// startWriter holds /l for a grandchild that keeps adding to a file, and returns that file's size.
func startWriter(t *testing.T, env *zktest.Env, sessionTimeout string) (holder *process, written func() int64) {
	file := filepath.Join(t.TempDir(), "work")
	holder = start(t, "lock", "/l", "-s", env.Addr(), "--session-timeout", sessionTimeout, "--",
		"sh", "-c", `(trap '' TERM; echo >"$1"; echo ready; while echo >>"$1"; do sleep 0.01; done) & wait`, "sh", file)
	holder.stdout.await(t, "ready")
	return holder, func() int64 {
		info, err := os.Stat(file)
		require.NoError(t, err)
		return info.Size()
	}
}

func TestTheGroupDoesNotOutrunAStoppedZkr(t *testing.T) {
	t.Parallel()
	env := zktest.New(t)
	holder, written := startWriter(t, env, "5s")
	require.NoError(t, holder.Process.Signal(syscall.SIGSTOP))
	_, err := lock.New(env.DirectClient(), "/l").Acquire(zktest.Context(t))
	require.NoError(t, err)
	atHandover := written()
	zktest.Silent(t, holder.exited, 300*time.Millisecond)

	require.NoError(t, holder.Process.Signal(syscall.SIGCONT))
	assert.Equal(t, exitLost, holder.exitCode(t))
	assert.Equal(t, atHandover, written())
}

func TestTheGroupCarriesOnAfterZkrWasBrieflyStopped(t *testing.T) {
	t.Parallel()
	holder, written := startWriter(t, zktest.New(t), "15s")
	require.NoError(t, holder.Process.Signal(syscall.SIGSTOP))
	var paused int64
	zktest.Eventually(t, func() bool {
		paused = written()
		zktest.Silent(t, holder.exited, 700*time.Millisecond)
		return written() == paused
	}, "a pause")
	require.NoError(t, holder.Process.Signal(syscall.SIGCONT))
	zktest.Eventually(t, func() bool { return written() > paused+3 }, "more work")
}

func TestTheGroupDiesWithZkr(t *testing.T) {
	pulse, alive := newPulse(t)
	holder := start(t, "lock", "/l", "-s", zktest.New(t).Addr(), "--", "sh", "-c", stubborn+"wait", "sh", pulse)
	holder.stdout.await(t, "ready")
	require.True(t, alive())
	holder.kill()
	zktest.EventuallyEqual(t, false, alive)
}

func TestASignalIsPassedOnAndTheHoldLastsUntilAllHasEnded(t *testing.T) {
	eachHolder(t, func(t *testing.T, env *zktest.Env, verb string) {
		pulse, alive := newPulse(t)
		// It takes far longer to stop than the grace after a loss.
		script := `trap 'sleep 0.5; zkr inspect /l -s "$2"; exit 9' TERM; ` + stubborn + "wait"
		holder := start(t, verb, "/l", "-s", env.Addr(), "--id=me", "--session-timeout=10s", "--", "sh", "-c", script, "sh", pulse, env.Addr())
		holder.stdout.await(t, "ready")
		require.NoError(t, holder.Process.Signal(syscall.SIGTERM))
		assert.Equal(t, 9, holder.exitCode(t))
		assert.Regexp(t, "holds .* me", holder.stdout.String())
		zktest.EventuallyEqual(t, false, alive)
		assert.Zero(t, env.Ephemerals())
	})
}

func TestAnInterruptedWaiterLeavesTheLine(t *testing.T) {
	eachHolder(t, func(t *testing.T, env *zktest.Env, verb string) {
		_, err := lock.New(env.DirectClient(), "/l").Acquire(zktest.Context(t))
		require.NoError(t, err)
		for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
			if signal.Ignored(s) {
				continue
			}
			waiter := start(t, verb, "/l", "-s", env.Addr(), "--", "echo", "ran")
			zktest.EventuallyEqual(t, 2, env.Ephemerals)
			require.NoError(t, waiter.Process.Signal(s))
			assert.Equal(t, exitInterrupted, waiter.exitCode(t), s)
			assert.Empty(t, waiter.stdout.String())
			assert.Equal(t, 1, env.Ephemerals())
		}
	})
}
