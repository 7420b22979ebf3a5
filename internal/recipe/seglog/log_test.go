package seglog

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/server/faults"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

func open(conn zkrecipes.Conn) *Log {
	log := &Log{Conn: conn, Dir: "/log", Kind: "test"}
	log.Account = &Account{Root: log, Path: "/settings"}
	return log
}

func segments(env *zktest.Env) []string {
	return slices.DeleteFunc(env.Children("/log"), func(name string) bool { return len(name) != segmentDigits })
}

func entry(text string) Addition { return Addition{Entries: [][]byte{[]byte(text)}} }

func entries(n int) Addition { return Addition{Entries: slices.Repeat([][]byte{[]byte("x")}, n)} }

func TestASlowProducerNeverWritesBehindTheReaders(t *testing.T) {
	for name, c := range map[string]struct{ started, removed bool }{
		"its segment is sealed":                {true, false},
		"its segment is removed":               {true, true},
		"the log that it would start moves on": {false, true},
	} {
		t.Run(name, func(t *testing.T) {
			env, ctx := zktest.New(t), zktest.Context(t)
			slow, quick := env.Client(), open(env.Client())
			if c.started {
				require.NoError(t, quick.Append(ctx, entries(1)))
			}
			held := slow.HoldRequest(faults.Creates("/log/"))
			outcome := zktest.Go(func() error { return open(slow).Append(ctx, entry("slow")) })
			zktest.Receive(t, held.Arrived())
			require.NoError(t, quick.Append(ctx, entries(SegmentSize)))
			require.NoError(t, quick.Append(ctx, entries(2)))
			if c.removed {
				s, err := quick.Survey(ctx)
				require.NoError(t, err)
				_, err = s.Trim(ctx, at(1, 1))
				require.NoError(t, err)
			}
			held.Release()
			require.NoError(t, zktest.Receive(t, outcome))

			data, _, err := slow.Get(ctx, quick.Path(at(1, 2)))
			require.NoError(t, err)
			assert.Equal(t, "slow", string(data))
			assert.Equal(t, c.removed, !slices.Contains(env.Children("/log"), "000000000000"))
		})
	}
}

func TestDirectoriesStayBoundedUnderACrowd(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	const producers, callers = 2, 2500
	var crowd sync.WaitGroup
	for range producers {
		log := open(env.DirectClient())
		for range callers {
			crowd.Go(func() { assert.NoError(t, log.Append(ctx, entries(1))) })
		}
	}
	crowd.Wait()
	total := 0
	for _, segment := range segments(env) {
		size := len(env.Children("/log/" + segment))
		assert.LessOrEqual(t, size, SegmentSize+producers*maxMergedOps)
		total += size
	}
	assert.Equal(t, producers*callers, total)
}

func TestShortLivedProducersSealSegmentsToo(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.DirectClient()
	for range 3 {
		require.NoError(t, open(client).Append(ctx, entries(SegmentSize/2)))
	}
	assert.Len(t, segments(env), 2)
}

func TestACallerThatLeavesDoesNotHarmThoseMergedWithIt(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	log := open(client)
	require.NoError(t, log.Append(ctx, entries(1)))
	appendLater := func(ctx context.Context, text string) <-chan error {
		return zktest.Go(func() error { return log.Append(ctx, entry(text)) })
	}
	first := client.HoldRequest(faults.Creates("/log/"))
	blocker := appendLater(ctx, "blocker")
	zktest.Receive(t, first.Arrived())

	early, leaveEarly := context.WithCancel(ctx)
	late, leaveLate := context.WithCancel(ctx)
	leftEarly, leftLate, stayed := appendLater(early, "early"), appendLater(late, "late"), appendLater(ctx, "stays")
	zktest.EventuallyEqual(t, 3, log.appends.Len)
	leaveEarly()
	assert.True(t, zkrecipes.IsRecoverable(zktest.Receive(t, leftEarly)), "it was never sent")

	second := client.HoldRequest(faults.Creates("/log/"))
	first.Release()
	zktest.Receive(t, second.Arrived())
	leaveLate()
	require.ErrorIs(t, zktest.Receive(t, leftLate), zkrecipes.ErrUnknownOutcome)
	second.Release()
	require.NoError(t, zktest.Receive(t, blocker))
	require.NoError(t, zktest.Receive(t, stayed))
	assert.Len(t, env.Children("/log/000000000000"), 4)
}

// In an errgroup, a context's cause is some other call's error.
func TestAContextsCauseIsNotTakenForTheServersAnswer(t *testing.T) {
	for _, cause := range []error{zkrecipes.ErrBadVersion, ErrFull} {
		t.Run(cause.Error(), func(t *testing.T) {
			env := zktest.New(t)
			client := env.Client()
			log := open(client)
			require.NoError(t, log.Append(zktest.Context(t), entries(1)))
			ctx, cancel := context.WithCancelCause(t.Context())
			held := client.HoldRequest(faults.Creates("/log/"))
			outcome := zktest.Go(func() error { return log.Append(ctx, entries(2)) })
			zktest.Receive(t, held.Arrived())
			cancel(cause)
			assert.ErrorIs(t, zktest.Receive(t, outcome), zkrecipes.ErrUnknownOutcome)
			held.Release()
			zktest.EventuallyEqual(t, 3, func() int { return len(env.Children("/log/000000000000")) })
		})
	}
}

func TestADirectoryOfAnothersIsLeftAlone(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	_, err := client.Create(ctx, "/log", []byte("mine"))
	require.NoError(t, err)
	require.ErrorContains(t, open(client).Append(ctx, entries(1)), "something else")
	assert.Equal(t, []string{"/log"}, env.Nodes())
}

func TestALogWhoseSegmentsWereDeletedUsesNoPositionTwice(t *testing.T) {
	env, ctx := zktest.New(t), zktest.Context(t)
	client := env.Client()
	log := open(client)
	require.NoError(t, log.Append(ctx, entries(SegmentSize)))
	require.NoError(t, log.Append(ctx, entries(1)))
	for _, deleted := range []int{1, 2} {
		before := segments(env)
		for _, name := range before[len(before)-deleted:] {
			require.NoError(t, client.DeleteAll(ctx, "/log/"+name))
		}
		require.NoError(t, log.Append(ctx, entries(1)))
		assert.Greater(t, slices.Max(segments(env)), slices.Max(before))
	}
}

func TestTheNumberOfSegmentsIsBounded(t *testing.T) {
	_, _, err := open(nil).fence(&tail{end: at(MaxSegments, SegmentSize), segments: MaxSegments}, 1)
	require.ErrorIs(t, err, ErrFull)
}

func FuzzParse(f *testing.F) {
	log := open(nil)
	f.Add(log.Path(at(7, 42)))
	f.Add("/log/999999999999/9999999999")
	f.Add("/log/+00000000007/0000000042/claim")
	f.Fuzz(func(t *testing.T, path string) {
		if p, ok := log.Parse(path); ok {
			require.Equal(t, path, log.Path(p))
		}
	})
}
