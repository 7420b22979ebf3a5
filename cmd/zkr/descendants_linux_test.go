package main

import (
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/lock"
)

// escapees leaves two processes outside its group that ignore TERM and hold the
// pulse $1 open: one under timeout, and a daemon whose parent is gone.
const escapees = `echo watchdog $PPID
work='trap "" TERM; exec 3>"$0"; echo $1; sleep 40'
(setsid sh -c "$work" "$1" daemon &)
timeout 40 sh -c "$work" "$1" timed &
while [ ! -e "$1.done" ]; do sleep 0.05; done`

func TestDescendantsThatLeftTheGroupEndToo(t *testing.T) {
	for _, how := range []string{"cut off", "zkr killed", "watchdog killed", "command exits"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			env := zktest.New(t)
			proxy := newProxy(t, env)
			pulse, alive := newPulse(t)
			holder := start(t, "lock", "/l", "-s", proxy.Addr()+env.Root, "--session-timeout=6s", "--", "sh", "-c", escapees, "sh", pulse)
			holder.stdout.await(t, "daemon")
			holder.stdout.await(t, "timed")
			require.True(t, alive())

			switch how {
			case "cut off":
				proxy.Blackhole()
			case "zkr killed":
				require.NoError(t, holder.Process.Kill())
			case "watchdog killed":
				watchdog, err := strconv.Atoi(strings.Fields(holder.stdout.String())[1])
				require.NoError(t, err)
				require.NoError(t, syscall.Kill(watchdog, syscall.SIGKILL))
			case "command exits":
				require.NoError(t, syscall.Mkdir(pulse+".done", 0o700))
			}
			_, err := lock.New(env.DirectClient(), "/l").Acquire(zktest.Context(t))
			require.NoError(t, err)
			assert.False(t, alive())
		})
	}
}

func TestAKilledWatchdogEndsOnlyItsOwnPart(t *testing.T) {
	t.Parallel()
	member := start(t, "partition", "/p", "--parts=2", "-s", zktest.New(t).Addr(), "--", "sh", "-c", `echo "part $ZKR_PART watchdog $PPID."; exec sleep 90`)
	member.stdout.await(t, "part 0")
	member.stdout.await(t, "part 1")
	watchdog, err := strconv.Atoi(regexp.MustCompile(`part 0 watchdog (\d+)`).FindStringSubmatch(member.stdout.String())[1])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(watchdog, syscall.SIGKILL))
	zktest.Eventually(t, func() bool { return strings.Count(member.stdout.String(), "part 0") == 2 }, "a restart")
	assert.NotContains(t, member.stderr.String(), "part 1")
}
