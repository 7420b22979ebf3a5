package zkrecipes

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"unicode"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/zkconn"
)

// ACL grants permissions to one identity. A node has a list of them.
type ACL = zk.ACL

// The permissions. Create and delete concern a node's children.
const (
	PermRead   = zk.PermRead
	PermWrite  = zk.PermWrite
	PermCreate = zk.PermCreate
	PermDelete = zk.PermDelete
	PermAdmin  = zk.PermAdmin
	PermAll    = zk.PermAll
)

// WorldACL grants permissions to everyone.
func WorldACL(perms int32) ACL { return zk.WorldACL(perms)[0] }

// CreatorACL grants permissions to the identities of the client that sets it.
func CreatorACL(perms int32) ACL { return zk.AuthACL(perms)[0] }

// DigestACL grants permissions to clients that connect [WithDigest] of the same user and password.
func DigestACL(perms int32, user, password string) ACL { return zk.DigestACL(perms, user, password)[0] }

// The letters of the permissions, in the order in which zkCli prints them.
const permLetters = "cdrwa"

var permBits = [len(permLetters)]int32{PermCreate, PermDelete, PermRead, PermWrite, PermAdmin}

// FormatACL returns the text that [ParseACL] reads.
func FormatACL(acl ...ACL) string {
	entries := make([]string, len(acl))
	for i, entry := range acl {
		entries[i] = entry.Scheme + ":" + entry.ID + ":"
		for bit, perm := range permBits {
			if entry.Perms&perm != 0 {
				entries[i] += permLetters[bit : bit+1]
			}
		}
	}
	return strings.Join(entries, ",")
}

// ParseACL reads entries of the form scheme:id:perms, with commas between them,
// as in "world:anyone:r,auth::cdrwa". The letters stand for create, delete, read,
// write and admin. It checks the ids of world, digest and ip; others, such as
// sasl and x509, are left to the server. An error matches [ErrInvalidACL], and
// does not repeat the text, which may hold a password by mistake.
func ParseACL(text string) ([]ACL, error) {
	var acl []ACL
	for rest := strings.TrimPrefix(text, "\ufeff"); rest != ""; {
		var item string
		item, rest = nextACLEntry(rest)
		if item == "" {
			continue
		}
		entry, err := parseACLEntry(item)
		if err != nil {
			return nil, zkconn.Because(ErrInvalidACL, "entry %d: %w", len(acl)+1, err)
		}
		acl = append(acl, entry)
	}
	if len(acl) == 0 {
		return nil, zkconn.Because(ErrInvalidACL, "it has no entry")
	}
	return acl, nil
}

// nextACLEntry cuts at a comma, but not inside an x509 id such as "CN=a,O=b".
func nextACLEntry(text string) (item, rest string) {
	idEnd := 0
	if scheme, id, _ := strings.Cut(text, ":"); strings.EqualFold(strings.TrimSpace(scheme), "x509") {
		idEnd = len(scheme) + strings.IndexByte(id, ':') + 1
	}
	tail, rest, _ := strings.Cut(text[idEnd:], ",")
	return strings.TrimSpace(text[:idEnd] + tail), rest
}

func parseACLEntry(text string) (entry ACL, err error) {
	first, last := strings.IndexByte(text, ':'), strings.LastIndexByte(text, ':')
	if first <= 0 || first == last {
		return entry, errors.New("it is not of the form scheme:id:perms")
	}
	for _, letter := range strings.TrimSpace(text[last+1:]) {
		bit := strings.IndexRune(permLetters, unicode.ToLower(letter))
		if bit < 0 {
			return entry, fmt.Errorf("it must end in permissions from the letters %s", permLetters)
		}
		entry.Perms |= permBits[bit]
	}
	entry.Scheme, entry.ID, err = parseIdentity(strings.TrimSpace(text[:first]), strings.TrimSpace(text[first+1:last]))
	return entry, err
}

func parseIdentity(scheme, id string) (_, _ string, err error) {
	known := strings.ToLower(scheme)
	switch known {
	case "world":
		id = strings.ToLower(id)
		if id != "anyone" {
			err = errors.New(`the only id of scheme world is "anyone"`)
		}
	case "auth":
		id = "" // the server ignores it, and people put passwords there
	case "digest":
		// A password in place of its hash would lock everyone out.
		user, hash, _ := strings.Cut(id, ":")
		sum, badBase64 := base64.StdEncoding.DecodeString(hash)
		if user == "" || badBase64 != nil || len(sum) != 20 && len(sum) != 32 {
			err = errors.New("a digest id is user:hash, where the hash is the base64 SHA-1 of user:password, not the password")
		}
	case "ip":
		_, noAddress := netip.ParseAddr(id)
		if _, noPrefix := netip.ParsePrefix(id); noAddress != nil && noPrefix != nil {
			err = errors.New("an ip id is an address such as 10.0.0.1, or a range such as 10.0.0.0/8")
		}
	case "host":
		err = errors.New("ZooKeeper has removed the scheme host; use ip")
	case "sasl", "x509":
		if id == "" {
			err = fmt.Errorf("scheme %s needs an id", known)
		}
	default:
		return scheme, id, nil
	}
	return known, id, err
}
