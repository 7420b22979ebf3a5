package embedded

import (
	"cmp"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var seeds = flag.Uint64("seeds", 12, "how many random runs to compare with real ZooKeeper")

const (
	stepsPerSeed = 300
	clientCount  = 3
)

func realServer(t testing.TB) string {
	addr, _, _ := strings.Cut(os.Getenv(realzk.ServersEnv), ",")
	if addr == "" {
		t.Skip("needs a real ZooKeeper in " + realzk.ServersEnv)
	}
	return strings.TrimSpace(addr)
}

// skipIfOlder skips a release before the one that the embedded server follows.
func skipIfOlder(t *testing.T, addr string) {
	answer, err := realzk.FourLetterWord(t.Context(), addr, "srvr")
	require.NoError(t, err)
	numbers := func(version string) []int {
		n := make([]int, 3)
		_, err := fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2])
		require.NoError(t, err, version)
		return n
	}
	if theirs := numbers(strings.TrimPrefix(answer, "Zookeeper version: ")); slices.Compare(theirs, numbers(version)) < 0 {
		t.Skipf("the server is release %v, and the embedded one follows %v", theirs, numbers(version))
	}
}

func TestRandomRequestsGetWhatRealZooKeeperGives(t *testing.T) {
	addr := realServer(t)
	skipIfOlder(t, addr)
	cleaner, err := realzk.DialStock(t.Context(), addr)
	require.NoError(t, err)
	defer cleaner.Close()
	require.NoError(t, cleaner.AddAuth("digest", []byte(janitor+":"+janitor)))
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			d := newDice(seed, "/differential-"+rand.Text())
			t.Cleanup(func() { require.NoError(t, realzk.RemoveTree(cleaner, d.root)) })
			theirs, ours := newSide(t, addr, d.root), newSide(t, start(t).Addr(), d.root)
			for i := range stepsPerSeed {
				client := d.IntN(clientCount)
				name, act := randomStep(d)
				want, got := theirs.run(client, act), ours.run(client, act)
				require.Equal(t, want, got, "step %d: client %d: %s", i, client, name)
				for _, result := range got.Results {
					if result.Code.IsCreate() && strings.Contains(result.Path, "00000") {
						d.created = append(d.created, result.Path)
					}
				}
			}
			for _, p := range theirs.clients {
				p.must(wire.Op{Code: wire.OpClose})
			}
		})
	}
}

// side is one server's half of the comparison.
type side struct {
	t       *testing.T
	addr    string
	clients [clientCount]*peer
	ids     []int64 // zxids and sessions in the order in which they were first seen
}

// observed is all that the clients can tell after one step.
type observed struct {
	Results     []wire.Result
	Identities  []wire.Identity
	BeforeReply []wire.Event
	Events      [clientCount][]wire.Event
	EventZxids  [clientCount][]int64
}

type step func(s *side, client int, seen *observed)

func newSide(t *testing.T, addr, root string) *side {
	s := &side{t: t, addr: addr, ids: []int64{0, -1}}
	for i := range s.clients {
		s.clients[i] = dialTCP(t, addr).open(testTimeout)
	}
	s.clients[0].must(create(root, zkconn.Persistent))
	s.clients[0].must(login("ann:1"))
	return s
}

func randomStep(d *dice) (name string, act step) {
	switch roll := d.IntN(100); {
	case roll < 12:
		return multiStep(wire.OpMulti, d.transaction())
	case roll < 15:
		return multiStep(wire.OpMultiRead, d.reads())
	case roll < 16:
		return "whoAmI", whoAmI
	case roll < 17:
		return "close", replaceSession
	case roll < 19:
		held := wire.SetWatches{Data: d.paths(), Exist: d.paths(), Child: d.paths(), Persistent: d.paths(), Recursive: d.paths()}
		code, upToDate := pick(d, wire.OpSetWatches, wire.OpSetWatches2), d.oneIn(2)
		return fmt.Sprintf("resume, up to date %t: %v %+v", upToDate, code, held), resumeStep(code, held, upToDate)
	}
	op := d.op()
	return fmt.Sprintf("%+v", op), func(s *side, client int, seen *observed) {
		seen.Results = []wire.Result{s.clients[client].do(op)}
	}
}

func multiStep(code wire.OpCode, ops []wire.Op) (string, step) {
	return fmt.Sprintf("multi %v %+v", code, ops), func(s *side, client int, seen *observed) {
		seen.Results = s.clients[client].multi(code, ops...)
	}
}

func whoAmI(s *side, client int, seen *observed) {
	_, in := s.clients[client].call(wire.OpWhoAmI, opBody(wire.Op{Code: wire.OpWhoAmI}))
	in.Identities(&seen.Identities)
	slices.SortFunc(seen.Identities, func(a, b wire.Identity) int { return cmp.Compare(a.ID, b.ID) })
}

// replaceSession sorts events, since ephemerals are deleted in no set order.
func replaceSession(s *side, client int, seen *observed) {
	old := s.clients[client]
	old.must(wire.Op{Code: wire.OpClose})
	s.clients[client] = dialTCP(s.t, s.addr).open(testTimeout)
	s.clients[client].events = old.events
	for _, p := range s.clients {
		p.events = slices.SortedFunc(slices.Values(p.takeEvents()), func(a, b wire.Event) int {
			return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Type, b.Type))
		})
	}
}

func resumeStep(code wire.OpCode, held wire.SetWatches, upToDate bool) step {
	return func(s *side, client int, seen *observed) {
		p := dialTCP(s.t, s.addr).resume(s.clients[client])
		require.Empty(s.t, s.clients[client].readToEnd())
		s.clients[client] = p
		if upToDate {
			held.RelativeZxid = p.zxid
		}
		outcome, _ := p.call(code, func(c *wire.Codec) { c.SetWatches(code, &held) })
		seen.Results = []wire.Result{{Err: outcome}}
	}
}

func (s *side) run(client int, act step) (seen observed) {
	act(s, client, &seen)
	seen.BeforeReply, s.clients[client].events = s.clients[client].events, nil
	for i, p := range s.clients {
		seen.Events[i] = p.takeEvents()
		for _, zxid := range p.eventZxids {
			seen.EventZxids[i] = append(seen.EventZxids[i], s.rank(zxid))
		}
		p.eventZxids = nil
	}
	for i := range seen.Results {
		s.normalize(&seen.Results[i])
	}
	return seen
}

func (s *side) rank(id int64) int64 {
	if !slices.Contains(s.ids, id) {
		s.ids = append(s.ids, id)
	}
	return int64(slices.Index(s.ids, id))
}

// normalize removes what may differ: times, the values of ids (but not which of
// them are equal), and the order of listings and of expanded "auth" entries.
func (s *side) normalize(result *wire.Result) {
	stat := &result.Stat
	stat.Ctime, stat.Mtime = min(stat.Ctime, 1), min(stat.Mtime, 1)
	for _, id := range []*int64{&stat.Czxid, &stat.Mzxid, &stat.Pzxid, &stat.EphemeralOwner} {
		*id = s.rank(*id)
	}
	slices.Sort(result.Children)
	slices.SortFunc(result.ACL, func(a, b zk.ACL) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Perms, b.Perms))
	})
}
