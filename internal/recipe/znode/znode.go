// Package znode reads what a server says of a node only indirectly.
package znode

import (
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// Creations counts the children that a node has ever had, which is the number of its
// next sequential child. The server's Cversion is 2 × creations − children, and may have wrapped.
func Creations(stat zk.Stat) uint32 { return uint32(stat.Cversion+stat.NumChildren) / 2 }

// Masked reports whether the server has hidden the digests of an ACL, as it does
// from a client that may not administer the node.
func Masked(acl []zk.ACL) bool {
	return slices.ContainsFunc(acl, func(entry zk.ACL) bool {
		return entry.Scheme == "digest" && strings.HasSuffix(entry.ID, ":x")
	})
}
