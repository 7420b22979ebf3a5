package faults

import (
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

// Request is a decoded request. Paths are the server's, so they include the
// client's chroot.
type Request struct {
	Code wire.OpCode
	Ops  []wire.Op // the parts of a multi or multiRead, or else the request itself
}

// Match picks the request that a fault strikes. It must not call the [Link].
//
// The constructors match a request if any of its operations fits and has a path
// that contains pathPart. They pass over the bookkeeping under /zookeeper unless
// pathPart starts with that.
type Match func(Request) bool

// Creates matches the creation of a node of any kind.
func Creates(pathPart string) Match {
	return onPath(pathPart, wire.OpCreate, wire.OpCreate2, wire.OpCreateContainer, wire.OpCreateTTL)
}

// Deletes matches the deletion of a node.
func Deletes(pathPart string) Match { return onPath(pathPart, wire.OpDelete) }

// Sets matches a change to a node's data.
func Sets(pathPart string) Match { return onPath(pathPart, wire.OpSetData) }

// Checks matches a version check in a transaction.
func Checks(pathPart string) Match { return onPath(pathPart, wire.OpCheck) }

// Reads matches getData and exists.
func Reads(pathPart string) Match { return onPath(pathPart, wire.OpGetData, wire.OpExists) }

// Lists matches a listing of children.
func Lists(pathPart string) Match {
	return onPath(pathPart, wire.OpGetChildren, wire.OpGetChildren2)
}

// Syncs matches a sync.
func Syncs(pathPart string) Match { return onPath(pathPart, wire.OpSync) }

// AddsWatch matches the setting of a persistent watch.
func AddsWatch(pathPart string) Match { return onPath(pathPart, wire.OpAddWatch) }

// Auth matches the sending of credentials.
func Auth() Match { return withCode(wire.OpAuth, wire.OpSASL) }

// AnyWrite matches a request that changes a node. A transaction that only checks
// changes none.
func AnyWrite() Match { return AnyOf(Creates(""), Deletes(""), Sets(""), onPath("", wire.OpSetACL)) }

// AnyRequest matches everything but pings.
func AnyRequest() Match { return func(r Request) bool { return r.Code != wire.OpPing } }

// AnyOf matches what at least one of the matches does.
func AnyOf(matches ...Match) Match {
	return func(r Request) bool {
		return slices.ContainsFunc(matches, func(match Match) bool { return match(r) })
	}
}

func withCode(codes ...wire.OpCode) Match {
	return func(r Request) bool { return slices.Contains(codes, r.Code) }
}

func onPath(pathPart string, codes ...wire.OpCode) Match {
	const bookkeeping = "/zookeeper"
	wantsBookkeeping := strings.HasPrefix(pathPart, bookkeeping)
	return func(r Request) bool {
		return slices.ContainsFunc(r.Ops, func(op wire.Op) bool {
			return slices.Contains(codes, op.Code) && strings.Contains(op.Path, pathPart) &&
				(wantsBookkeeping || !strings.HasPrefix(op.Path, bookkeeping+"/"))
		})
	}
}

// decodeRequest decodes as much as it can. Judging bad requests is the server's job.
func decodeRequest(body []byte) Request {
	var header wire.RequestHeader
	in := wire.Decoder(body)
	in.RequestHeader(&header)
	request := Request{Code: header.Op}
	if header.Op != wire.OpMulti && header.Op != wire.OpMultiRead {
		op := wire.Op{Code: header.Op}
		in.Op(&op)
		request.Ops = append(request.Ops, op)
		return request
	}
	for op := (wire.Op{}); in.MultiOp(&op); op = (wire.Op{}) {
		request.Ops = append(request.Ops, op)
	}
	return request
}
