package tree

import (
	"crypto/sha1"
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

const (
	schemeWorld  = "world"
	schemeAuth   = "auth"
	schemeDigest = "digest"
	schemeIP     = "ip"
	schemeX509   = "x509"

	maxDigests    = 256
	maxDigestSize = 4096
	// maxACLEntries keeps "auth" entries from multiplying without bound.
	maxACLEntries = 1 << 16
)

// Caller is a connection's session and what it has proved about itself.
type Caller struct {
	Session int64
	Addr    netip.Addr
	Subject string // of a verified certificate
	digests []string
}

// Authenticate adds an identity. Any digest password is accepted: a wrong one
// is an identity that matches nothing.
func (c *Caller) Authenticate(scheme string, secret []byte) bool {
	if scheme != schemeDigest {
		return scheme == schemeIP || scheme == schemeX509 && c.Subject != ""
	}
	if len(c.digests) == maxDigests || len(secret) > maxDigestSize {
		return false
	}
	if id := digestID(secret); !slices.Contains(c.digests, id) {
		c.digests = append(c.digests, id)
	}
	return true
}

func digestID(secret []byte) string {
	hash := sha1.Sum(secret)
	return digestUser(string(secret)) + ":" + base64.StdEncoding.EncodeToString(hash[:])
}

func digestUser(id string) string {
	user, _, _ := strings.Cut(id, ":")
	return user
}

// Identities returns who the caller is, without secrets.
func (c *Caller) Identities() []wire.Identity {
	ids := []wire.Identity{{Scheme: schemeIP, ID: c.Addr.String()}}
	if c.Subject != "" {
		ids = append(ids, wire.Identity{Scheme: schemeX509, ID: c.Subject})
	}
	for _, id := range c.digests {
		ids = append(ids, wire.Identity{Scheme: schemeDigest, ID: digestUser(id)})
	}
	return ids
}

// May reports whether the list gives the caller one of the permissions.
func (c *Caller) May(perms int32, acl []zk.ACL) bool {
	for i := range acl {
		if acl[i].Perms&perms != 0 && c.matches(&acl[i]) {
			return true
		}
	}
	return false
}

func (c *Caller) matches(entry *zk.ACL) bool {
	switch entry.Scheme {
	case schemeDigest:
		return slices.Contains(c.digests, entry.ID)
	case schemeX509:
		return entry.ID == c.Subject
	case schemeIP:
		return parseNetwork(entry.ID).Contains(c.Addr)
	}
	return entry.Scheme == schemeWorld
}

// parseNetwork returns an invalid prefix for all but addresses and ranges.
func parseNetwork(id string) netip.Prefix {
	if addr, err := netip.ParseAddr(id); err == nil && addr.Zone() == "" {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	network, _ := netip.ParsePrefix(id)
	return network
}

// visibleACL hides password hashes from all but a node's administrators.
func (c *Caller) visibleACL(acl []zk.ACL) []zk.ACL {
	if c.May(zk.PermAdmin, acl) {
		return acl
	}
	acl = slices.Clone(acl)
	for i, entry := range acl {
		if entry.Scheme == schemeDigest {
			acl[i].ID = digestUser(entry.ID) + ":x"
		}
	}
	return acl
}

// resolveACL validates a list, drops repeated entries, and expands "auth" to
// the caller's identities.
func (t *Tree) resolveACL(who *Caller, requested []zk.ACL) (acl []zk.ACL, ok bool) {
	if len(requested) == 1 && slices.Equal(requested, t.lastACL) {
		return t.lastACL, true
	}
	seen := map[zk.ACL]bool{}
	for _, entry := range requested {
		switch {
		case seen[entry]:
		case entry.Scheme == schemeAuth && (len(who.digests) > 0 || who.Subject != "") && len(acl) < maxACLEntries:
			if who.Subject != "" {
				acl = append(acl, zk.ACL{Perms: entry.Perms, Scheme: schemeX509, ID: who.Subject})
			}
			for _, id := range who.digests {
				acl = append(acl, zk.ACL{Perms: entry.Perms, Scheme: schemeDigest, ID: id})
			}
		case validEntry(entry):
			acl = append(acl, entry)
		default:
			return nil, false
		}
		seen[entry] = true
	}
	return t.shareACL(acl), len(acl) > 0
}

func (t *Tree) shareACL(acl []zk.ACL) []zk.ACL {
	if !slices.Equal(acl, t.lastACL) {
		t.lastACL = acl
	}
	return t.lastACL
}

func validEntry(entry zk.ACL) bool {
	switch entry.Scheme {
	case schemeWorld:
		return entry.ID == "anyone"
	case schemeDigest:
		return strings.Count(strings.TrimRight(entry.ID, ":"), ":") == 1
	case schemeX509:
		return strings.Contains(entry.ID, "=")
	case schemeIP:
		return parseNetwork(entry.ID).IsValid()
	}
	return false
}
