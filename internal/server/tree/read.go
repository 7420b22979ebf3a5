package tree

import (
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// PublicEphemerals returns each session's ephemeral nodes, oldest first, as far
// as anybody may list them.
func (t *Tree) PublicEphemerals() map[int64][]string {
	var anybody Caller
	paths := map[int64][]string{}
	for session, owned := range t.ephemerals {
		for _, n := range oldestFirst(owned) {
			if anybody.May(zk.PermRead, n.parent.ACL) {
				paths[session] = append(paths[session], n.Path)
			}
		}
	}
	return paths
}

// Read answers a request that changes nothing. It sets no watch.
func (t *Tree) Read(who *Caller, op *wire.Op, result *wire.Result) wire.ErrCode {
	*result = wire.Result{Code: op.Code}
	perms := int32(zk.PermRead)
	switch op.Code {
	case wire.OpSync:
		result.Path = op.Path
		return wire.OK
	case wire.OpGetEphemerals:
		result.Children = t.ownedBy(who.Session, op.Path)
		return wire.OK
	case wire.OpExists:
		if strings.IndexByte(op.Path, 0) >= 0 {
			return wire.ErrBadArguments
		}
	case wire.OpGetACL:
		perms |= zk.PermAdmin
	}

	n, err := t.access(who, op.Path, perms)
	if err != wire.OK {
		return err
	}
	result.Stat = n.stat()
	switch op.Code {
	case wire.OpExists:
	case wire.OpGetData:
		result.Data = n.Data
	case wire.OpGetChildren, wire.OpGetChildren2:
		result.Children = t.childNames(n)
	case wire.OpGetACL:
		result.ACL = who.visibleACL(n.ACL)
	case wire.OpGetAllChildrenNumber:
		result.Count = countDescendants(n)
	default:
		return wire.ErrUnimplemented
	}
	return wire.OK
}

// childNames lists newer children first: ZooKeeper promises no order, and code
// that forgets to sort should fail here too.
func (t *Tree) childNames(dir *node) []string {
	prefix := len(strings.TrimSuffix(dir.Path, "/")) + 1
	t.names = t.names[:0]
	for _, child := range slices.Backward(dir.children) {
		t.names = append(t.names, child.Path[prefix:])
	}
	return t.names
}

func (t *Tree) ownedBy(session int64, prefix string) []string {
	if trimmed := strings.TrimSpace(prefix); trimmed == "" || trimmed == "/" {
		prefix = ""
	}
	t.names = t.names[:0]
	for n := range t.ephemerals[session] {
		if strings.HasPrefix(n.Path, prefix) {
			t.names = append(t.names, n.Path)
		}
	}
	return t.names
}

func countDescendants(n *node) int32 {
	count := int32(len(n.children))
	for _, child := range n.children {
		count += countDescendants(child)
	}
	return count
}
