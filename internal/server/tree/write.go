package tree

import (
	"fmt"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const maxTTLMillis = 1<<40 - 1

// apply changes nothing when it fails.
func (t *Tree) apply(who *Caller, op *wire.Op, result *wire.Result) wire.ErrCode {
	*result = wire.Result{Code: op.Code}
	switch {
	case op.Code.IsCreate():
		return t.create(who, op, result)
	case op.Code == wire.OpDelete:
		return t.delete(who, op)
	case zpath.Validate(op.Path, false) != nil:
		return wire.ErrBadArguments
	case op.Code == wire.OpSetData:
		return t.setData(who, op, result)
	case op.Code == wire.OpSetACL:
		return t.setACL(who, op, result)
	case op.Code == wire.OpCheck:
		_, err := t.accessVersion(who, op, zk.PermRead)
		return err
	}
	return wire.ErrUnimplemented
}

func (t *Tree) create(who *Caller, op *wire.Op, result *wire.Result) wire.ErrCode {
	dirPath, ok := directoryOf(op.Path)
	if !ok || !validMode(op) {
		return wire.ErrBadArguments
	}
	acl, ok := t.resolveACL(who, op.ACL)
	if !ok {
		return wire.ErrInvalidACL
	}
	dir, err := t.access(who, dirPath, zk.PermCreate)
	if err != wire.OK {
		return err
	}
	path := op.Path
	if op.Mode.IsSequential() {
		path = fmt.Sprintf("%s%010d", path, dir.Creations)
	}
	switch {
	case zpath.Validate(path, false) != nil:
		return wire.ErrBadArguments
	case t.nodes[path] != nil:
		return wire.ErrNodeExists
	case dir.Owner != 0:
		return wire.ErrNoChildrenForEphemerals
	}

	t.lastID++
	n := &node{parent: dir, Node: Node{
		ID: t.lastID, Path: path, Data: op.Data, ACL: acl,
		Czxid: t.zxid, Mzxid: t.zxid, Pzxid: t.zxid, Ctime: t.txn.now, Mtime: t.txn.now,
	}}
	switch {
	case op.Code == wire.OpCreateContainer:
		n.Container = true
	case op.Mode.HasTTL():
		n.TTLMillis = op.TTLMillis
	case op.Mode.IsEphemeral():
		n.Owner = who.Session
	}
	t.insert(n)
	result.Path, result.Stat = path, n.stat()
	return wire.OK
}

func validMode(op *wire.Op) bool {
	if op.Mode.HasTTL() {
		return op.Code == wire.OpCreateTTL && op.TTLMillis > 0 && op.TTLMillis <= maxTTLMillis
	}
	return op.Mode >= zkconn.Persistent && op.Mode <= zkconn.Container && op.Code != wire.OpCreateTTL
}

// directoryOf checks no more of a path than ZooKeeper does before it looks for the parent.
func directoryOf(path string) (dir string, ok bool) {
	slash := strings.LastIndexByte(path, '/')
	if slash < 0 || strings.IndexByte(path, 0) >= 0 {
		return "", false
	}
	return path[:slash], true
}

func (t *Tree) delete(who *Caller, op *wire.Op) wire.ErrCode {
	dirPath, ok := directoryOf(op.Path)
	if !ok || op.Path == "/" || op.Path == systemPath || op.Path == quotaPath || op.Path == configPath {
		return wire.ErrBadArguments
	}
	if _, err := t.access(who, dirPath, zk.PermDelete); err != wire.OK {
		return err
	}
	n := t.nodes[op.Path]
	switch {
	case n == nil:
		return wire.ErrNoNode
	case !versionMatches(op.Version, n.Version):
		return wire.ErrBadVersion
	case len(n.children) > 0:
		return wire.ErrNotEmpty
	}
	t.remove(n)
	return wire.OK
}

func (t *Tree) setData(who *Caller, op *wire.Op, result *wire.Result) wire.ErrCode {
	n, err := t.accessVersion(who, op, zk.PermWrite)
	if err != wire.OK {
		return err
	}
	t.willEdit(n)
	t.dataSize += int64(len(op.Data) - len(n.Data))
	n.Data, n.Mzxid, n.Mtime = op.Data, t.zxid, t.txn.now
	n.Version++
	t.announce(zkconn.NodeDataChanged, n)
	result.Stat = n.stat()
	return wire.OK
}

func (t *Tree) setACL(who *Caller, op *wire.Op, result *wire.Result) wire.ErrCode {
	acl, ok := t.resolveACL(who, op.ACL)
	if !ok {
		return wire.ErrInvalidACL
	}
	n, err := t.access(who, op.Path, zk.PermAdmin)
	if err != wire.OK {
		return err
	}
	if !versionMatches(op.Version, n.Aversion) {
		return wire.ErrBadVersion
	}
	t.willEdit(n)
	n.ACL = acl
	n.Aversion++
	result.Stat = n.stat()
	return wire.OK
}

func (t *Tree) accessVersion(who *Caller, op *wire.Op, perms int32) (*node, wire.ErrCode) {
	n, err := t.access(who, op.Path, perms)
	if err == wire.OK && !versionMatches(op.Version, n.Version) {
		return nil, wire.ErrBadVersion
	}
	return n, err
}

func versionMatches(wanted, actual int32) bool { return wanted == wire.AnyVersion || wanted == actual }
