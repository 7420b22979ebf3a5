package simulation

import (
	"cmp"
	"errors"
	"io"
	"log"
	"math"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes"
)

// never is later than any time of a run.
const never = time.Duration(math.MaxInt64)

var openACL = zk.WorldACL(zk.PermAll)

// operator works with the stock driver, so it sees the nodes that our client
// hides, and at no distance, so its calls take no time.
type operator struct {
	world *world
	conn  *zk.Conn

	mu      sync.Mutex
	removed map[nodeID]time.Duration
	expired map[int64]time.Duration
}

// nodeID tells a node from a later one of its name.
type nodeID struct {
	path    string
	created int64
}

type node struct {
	path string
	data string
	stat zk.Stat
}

func newOperator(w *world) *operator {
	o := &operator{world: w, removed: map[nodeID]time.Duration{}, expired: map[int64]time.Duration{}}
	o.connect()
	return o
}

func (o *operator) connect() {
	dial := func(network, address string, _ time.Duration) (net.Conn, error) {
		return o.world.server.Dial(o.world.t.Context(), network, address)
	}
	conn, _, err := zk.Connect([]string{"127.0.0.1"}, time.Minute,
		zk.WithDialer(dial), zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithMaxConnBufferSize(1<<16))
	o.must(err)
	o.conn = conn
	o.get("/")
}

func (o *operator) disconnect() { o.conn.Close() }

func (o *operator) must(err error) {
	if err != nil {
		o.world.t.Errorf("seed %d: the operator failed at %v: %v", o.world.seed, o.world.now(), err)
	}
}

func (o *operator) get(path string) (node, bool) {
	data, stat, err := o.conn.Get(path)
	if err == nil {
		return node{path, string(data), *stat}, true
	}
	o.mustBeMissing(err)
	return node{}, false
}

func (o *operator) mustBeMissing(err error) {
	if !errors.Is(err, zk.ErrNoNode) {
		o.must(err)
	}
}

// tree returns a node and all below it, parents first and siblings by name.
func (o *operator) tree(root string) []node {
	top, found := o.get(root)
	if !found {
		return nil
	}
	nodes := []node{top}
	if top.stat.NumChildren == 0 {
		return nodes
	}
	names, _, err := o.conn.Children(root)
	o.mustBeMissing(err)
	slices.Sort(names)
	for _, name := range names {
		if child := path.Join(root, name); child != ledgerRoot {
			nodes = append(nodes, o.tree(child)...)
		}
	}
	return nodes
}

// ephemerals returns those below root, oldest first.
func (o *operator) ephemerals(root string) []node {
	return byAge(slices.DeleteFunc(o.tree(root), func(n node) bool { return n.stat.EphemeralOwner == 0 }))
}

func byAge(nodes []node) []node {
	slices.SortStableFunc(nodes, func(a, b node) int { return cmp.Compare(a.stat.Czxid, b.stat.Czxid) })
	return nodes
}

// put creates or overwrites a node.
func (o *operator) put(name, data string) {
	o.world.trace("the operator writes %q to %s", data, name)
	o.world.count("operator write")
	o.store(name, data)
}

func (o *operator) store(name, data string) {
	if _, found := o.get(name); found {
		_, err := o.conn.Set(name, []byte(data), zkrecipes.AnyVersion)
		o.must(err)
		return
	}
	if _, found := o.get(path.Dir(name)); !found {
		o.store(path.Dir(name), "")
	}
	_, err := o.conn.Create(name, []byte(data), 0, openACL)
	o.must(err)
}

func (o *operator) transact(ops ...any) {
	_, err := o.conn.Multi(ops...)
	o.must(err)
}

// remove deletes a node and all below it in one transaction, and returns what was there.
func (o *operator) remove(root string) []node {
	nodes := o.tree(root)
	if len(nodes) == 0 {
		return nil
	}
	o.world.trace("the operator deletes %s, %d nodes", root, len(nodes))
	o.world.count("operator delete")
	var ops []any
	o.mu.Lock()
	for _, n := range slices.Backward(nodes) {
		ops = append(ops, &zk.DeleteRequest{Path: n.path, Version: zkrecipes.AnyVersion})
		o.removed[nodeID{n.path, n.stat.Czxid}] = o.world.now()
	}
	o.mu.Unlock()
	o.transact(ops...)
	return nodes
}

func (o *operator) expire(session int64) {
	o.mu.Lock()
	if _, known := o.expired[session]; !known {
		o.expired[session] = o.world.now()
	}
	o.mu.Unlock()
	o.world.server.Expire(session)
}

// tookAt returns when the operator deleted the node or ended its session, or never.
// ZooKeeper tells an owner of either only afterwards.
func (o *operator) tookAt(owned *zkrecipes.OwnedNode) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	at := never
	if removed, ok := o.removed[nodeID{owned.Path(), owned.Zxid()}]; ok {
		at = removed
	}
	if expired, ok := o.expired[owned.Session().ID()]; ok {
		at = min(at, expired)
	}
	return at
}

// deleteEphemeral deletes a holder, waiter, claim or member, often while its owner cannot hear of it.
func (s *fixture) deleteEphemeral() { s.deleteOneOf(s.operator.ephemerals(s.path)) }

func (s *fixture) deleteOneOf(nodes []node) {
	if len(nodes) == 0 {
		return
	}
	victim := pick(s.random, nodes[0], pick(s.random, nodes...))
	for _, c := range s.exposed {
		if c.Link.SessionID() == victim.stat.EphemeralOwner && s.random.oneIn(2) {
			s.refuse(c, s.random.upTo(sessionTimeout/2))
			synctest.Wait()
		}
	}
	s.operator.remove(victim.path)
}

func (s *fixture) purge() {
	s.checkNotes()
	s.notes = nil
	s.operator.remove(s.path)
}

// recreate deletes the workload's node and creates it again, with the version that
// it had. A write cannot name a zxid, so one that is past its last look cannot tell:
// that is inherent. The operator therefore acts while the writers' links are down.
func (s *fixture) recreate(data func() string) {
	for _, a := range s.actors {
		s.record(a.client, "cut", 0)
		a.Link.Cut()
	}
	synctest.Wait()
	old, _ := s.operator.get(s.path)
	text := data()
	s.purge()
	s.operator.put(s.path, text)
	s.must(s.server.SetVersion(s.path, old.stat.Version))
}

const noteText = "ask before deleting"

// leaveNote puts a node of the operator's own among the recipe's.
func (s *fixture) leaveNote() {
	note := s.path + "/note" + strings.TrimPrefix(s.newID(), "#")
	s.operator.put(note, noteText)
	s.notes = append(s.notes, note)
}

func (s *fixture) checkNotes() {
	for _, note := range s.notes {
		if found, _ := s.operator.get(note); found.data != noteText {
			s.fail(Intact, "the operator's %s holds %q", note, found.data)
		}
	}
}

// spoil overwrites the workload's node for a while, in which no recipe may write to it.
func (s *fixture) spoil(text string) {
	old, found := s.operator.get(s.path)
	if !found || s.spoiled {
		return
	}
	s.spoiled = true
	s.operator.put(s.path, text)
	s.scheduler.after(s.random.upTo(thinkTime), func() {
		if found, _ := s.operator.get(s.path); found.data != text {
			s.fail(Intact, "the operator's %q became %q", text, found.data)
		}
		s.operator.put(s.path, old.data)
		s.spoiled = false
	})
}
