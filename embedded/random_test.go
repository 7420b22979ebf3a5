package embedded

import (
	"math/rand/v2"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// janitor is the name and password of a user that no random request logs in as.
const janitor = "janitor"

// dice makes requests under one root, on so few names that they collide.
type dice struct {
	*rand.Rand
	root    string
	created []string // sequential nodes, whose names cannot be guessed
}

func newDice(seed uint64, root string) *dice {
	return &dice{Rand: rand.New(rand.NewPCG(seed, 0)), root: root}
}

func pick[T any](d *dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d *dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d *dice) path() string {
	switch {
	case d.oneIn(25):
		return d.root + pick(d, "/", "/a/", "//a", "/a//b", "/.", "/a/..", "/\x01", "/\x00", "/\ue000", "/é")
	case d.oneIn(200):
		return pick(d, "relative", "relative/too")
	case d.oneIn(5) && len(d.created) > 0:
		return pick(d, d.created[max(0, len(d.created)-4):]...)
	}
	return d.root + pick(d, "/a", "/a", "/b", "/b", "/c", "/box", "/a/a", "/a/b", "/b/a", "/a/a/a")
}

func (d *dice) readPath() string {
	if d.oneIn(6) {
		return d.root
	}
	return d.path()
}

// plainPath is for requests about watches. What ZooKeeper makes of a relative
// path in those depends on whether any other client has a recursive watch.
func (d *dice) plainPath() string { return d.root + pick(d, "", "/a", "/b", "/c", "/a/a") }

func (d *dice) paths() (paths []string) {
	for range d.IntN(3) {
		paths = append(paths, d.plainPath())
	}
	return paths
}

func (d *dice) data() []byte   { return pick(d, nil, []byte{}, []byte("x"), []byte("longer")) }
func (d *dice) version() int32 { return pick[int32](d, -1, -1, -1, -1, 0, 0, 1, 2, -2) }

func (d *dice) acl() (acl []zk.ACL) {
	if !d.oneIn(3) {
		return openACL
	}
	for range pick(d, 0, 1, 1, 2, 2, 2, 3, 3) {
		entry := pick(d,
			zk.ACL{Scheme: "world", ID: "anyone"}, zk.ACL{Scheme: "auth"},
			zk.DigestACL(0, "ann", "1")[0], zk.DigestACL(0, "bob", "2")[0],
			zk.ACL{Scheme: "ip", ID: pick(d, "127.0.0.1", "127.0.0.0/8", "192.0.2.0/24", "::1", "2001:db8::/32", "::/0")})
		if d.oneIn(8) {
			entry = pick(d,
				zk.ACL{Scheme: "world", ID: "else"}, zk.ACL{Scheme: "host", ID: "example"},
				zk.ACL{Scheme: "digest", ID: pick(d, "ann", "ann:", ":x", "a:b:c")},
				zk.ACL{Scheme: "ip", ID: pick(d, "::1/129", "1::2::3", "1.2.3", "127.0.0.1/33")})
		}
		entry.Perms = pick(d, zk.PermAll, d.Int32N(zk.PermAll+1))
		acl = append(acl, entry)
	}
	if len(acl) > 0 { // or some nodes could never be deleted from a real server
		acl = append(acl, zk.DigestACL(zk.PermAll, janitor, janitor)...)
	}
	return acl
}

// create gives containers a name that gets no children, and other nodes a long
// TTL, since a real server would reap them at a moment of its own choosing.
func (d *dice) create() wire.Op {
	op := create(d.path(), pick(d,
		zkconn.Persistent, zkconn.Persistent, zkconn.Persistent, zkconn.Ephemeral, zkconn.PersistentSequential,
		zkconn.EphemeralSequential, zkconn.Container, zkconn.PersistentTTL, zkconn.PersistentSequentialTTL))
	op.Data, op.ACL = d.data(), d.acl()
	switch {
	case op.Mode == zkconn.Container:
		op.Path = d.root + "/box"
	case op.Mode.HasTTL() && d.oneIn(8):
		op.TTLMillis = pick[int64](d, 0, -1, 1<<40)
	case op.Code == wire.OpCreate2 && d.oneIn(2):
		op.Code = wire.OpCreate
	}
	return op
}

func (d *dice) write() wire.Op {
	switch d.IntN(5) {
	case 0, 1:
		return d.create()
	case 2:
		return wire.Op{Code: wire.OpSetData, Path: d.path(), Data: d.data(), Version: d.version()}
	}
	return wire.Op{Code: wire.OpDelete, Path: d.path(), Version: d.version()}
}

func (d *dice) transaction() (ops []wire.Op) {
	for range d.IntN(4) {
		op := d.write()
		if d.oneIn(5) {
			op = wire.Op{Code: wire.OpCheck, Path: d.readPath(), Version: d.version()}
		}
		ops = append(ops, op)
	}
	return ops
}

func (d *dice) reads() (ops []wire.Op) {
	for range 1 + d.IntN(3) {
		ops = append(ops, wire.Op{Code: pick(d, wire.OpGetData, wire.OpGetChildren), Path: d.readPath(), Watch: d.oneIn(2)})
	}
	return ops
}

func (d *dice) op() wire.Op {
	switch roll := d.IntN(100); {
	case roll < 48:
		return d.write()
	case roll < 53:
		return wire.Op{Code: wire.OpSetACL, Path: d.path(), ACL: d.acl(), Version: d.version()}
	case roll < 55:
		return login(pick(d, "ann:1", "bob:2", "ann:wrong", "nocolon"))
	case roll < 59:
		return wire.Op{Code: wire.OpAddWatch, Path: d.plainPath(), WatchKind: d.Int32N(2)}
	case roll < 66:
		return wire.Op{Code: pick(d, wire.OpCheckWatches, wire.OpRemoveWatches), Path: d.plainPath(), WatchKind: 1 + d.Int32N(5)}
	case roll < 76:
		return wire.Op{Code: pick(d, wire.OpGetACL, wire.OpGetACL, wire.OpSync, wire.OpGetEphemerals, wire.OpGetAllChildrenNumber), Path: d.readPath()}
	}
	return wire.Op{Code: pick(d, wire.OpExists, wire.OpGetData, wire.OpGetChildren, wire.OpGetChildren2), Path: d.readPath(), Watch: !d.oneIn(3)}
}
