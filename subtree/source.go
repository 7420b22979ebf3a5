package subtree

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/znode"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// No server with usual settings takes a node or a transaction near this size.
const maxBytes = 64 << 20

// Record is the part of a persistent node that can move to another place.
type Record struct {
	// Path starts at the subtree's root, which is "/".
	Path string
	// Data is the node's content.
	Data []byte
	// ACL is nil if the source has none.
	ACL []zkrecipes.ACL
	// Version is the data's version.
	Version int32
	// Creations counts the children that it has ever had, which is the number
	// that its next sequential child gets.
	Creations uint32
	// Directory marks a directory of files, which says nothing about its node's data.
	Directory bool
}

// Source is a subtree's records in tree order. An error is its last value.
type Source = iter.Seq2[Record, error]

// FromNodes reads the persistent nodes at and below root. With withACLs, it fails
// where the server hides part of an ACL from this client. A tree with an
// unfinished import is [ErrIncomplete].
func FromNodes(ctx context.Context, conn zkrecipes.Conn, root string, withACLs bool) Source {
	return func(yield func(Record, error) bool) {
		for node, err := range persistentNodes(ctx, conn, root, withACLs) {
			if !yield(recordOf(node, root), err) {
				return
			}
		}
	}
}

func persistentNodes(ctx context.Context, conn zkrecipes.Conn, root string, withACLs bool) iter.Seq2[Node, error] {
	return func(yield func(Node, error) bool) {
		if err := CheckComplete(ctx, conn, root); err != nil {
			yield(Node{Path: root}, err)
			return
		}
		logs := topics{}
		foreign := func(node Node) bool { return node.Depth > 0 && IsSystem(node) }
		for node, err := range Walk(ctx, conn, root, WalkOptions{Data: true, ACL: withACLs, Prune: foreign}) {
			switch {
			case node.Stat.EphemeralOwner != 0 && node.Depth == 0:
				err = zkconn.Named("read", root, args.Invalid("the node is ephemeral"))
			case node.Stat.EphemeralOwner != 0, foreign(node):
				continue
			case slices.Contains(node.Children, IncompleteName):
				err = incomplete(node.Path)
			case err == nil && znode.Masked(node.ACL):
				err = zkconn.Named("get ACL", node.Path, zkconn.Because(zkrecipes.ErrNoAuth, "only a client with the admin permission sees its digests"))
			}
			logs.rewind(&node)
			if !yield(node, err) || err != nil {
				return
			}
		}
	}
}

func recordOf(node Node, root string) Record {
	return Record{Path: relative(node.Path, root), Data: node.Data, ACL: node.ACL, Version: node.Stat.Version, Creations: znode.Creations(node.Stat)}
}

// FromFiles reads a directory: each file is a node with its bytes as they are.
// It follows symbolic links, and leaves out names that start with a dot.
func FromFiles(files fs.FS) Source {
	return func(yield func(Record, error) bool) {
		if files == nil {
			yield(Record{}, args.Invalid("the file system is nil"))
			return
		}
		yieldFiles(files, ".", yield)
	}
}

func yieldFiles(files fs.FS, name string, yield func(Record, error) bool) bool {
	record := Record{Path: path.Join("/", name)}
	var entries []fs.DirEntry
	info, err := fs.Stat(files, name)
	switch {
	case err != nil:
	case info.IsDir():
		record.Directory = true
		entries, err = fs.ReadDir(files, name)
	case !info.Mode().IsRegular():
		err = args.Invalid("%s is neither a file nor a directory", name)
	case info.Size() > maxBytes:
		err = fmt.Errorf("%s: %w", name, zkrecipes.ErrTooLarge)
	default:
		record.Data, err = fs.ReadFile(files, name)
	}
	if !yield(record, err) || err != nil {
		return false
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") && !yieldFiles(files, path.Join(name, entry.Name()), yield) {
			return false
		}
	}
	return true
}
