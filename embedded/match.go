package embedded

import "github.com/zkrecipes/zkrecipes/internal/server/faults"

// Match picks the request that a fault strikes. Make one with [Creates],
// [Deletes], [Sets], [Reads], [Lists] or [AnyWrite]. A transaction matches if
// one of its operations does. Paths are the server's, so they include any
// chroot. The zero Match picks any request but a ping.
type Match struct{ picks faults.Match }

func (m Match) orAny() faults.Match {
	if m.picks == nil {
		return faults.AnyRequest()
	}
	return m.picks
}

// Creates matches the creation of a node whose path contains pathPart.
func Creates(pathPart string) Match { return Match{faults.Creates(pathPart)} }

// Deletes matches the deletion of a node whose path contains pathPart.
func Deletes(pathPart string) Match { return Match{faults.Deletes(pathPart)} }

// Sets matches a change to the data of a node whose path contains pathPart.
func Sets(pathPart string) Match { return Match{faults.Sets(pathPart)} }

// Reads matches getData and exists on a path that contains pathPart.
func Reads(pathPart string) Match { return Match{faults.Reads(pathPart)} }

// Lists matches a listing of a path that contains pathPart.
func Lists(pathPart string) Match { return Match{faults.Lists(pathPart)} }

// AnyWrite matches every request that changes a node.
func AnyWrite() Match { return Match{faults.AnyWrite()} }
