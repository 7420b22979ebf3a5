package subtree

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
)

// ExportOptions change what [Export] writes.
type ExportOptions struct {
	// NoACLs leaves them out, so that an import gives every node its client's default.
	NoACLs bool
	// Each, if set, is told of every node that is written.
	Each func(path string)
}

// Exported says what [Export] wrote.
type Exported struct {
	// Nodes is their number.
	Nodes int
	// Changed counts those whose data or children changed after the export began.
	// Unless it is 0, the file may mix older and newer states.
	Changed int
}

// Export writes the persistent nodes at and below root. It fails at a node that
// it may not read, and what it wrote until then is refused by [Import].
func Export(ctx context.Context, conn zkrecipes.Conn, root string, w io.Writer, options ExportOptions) (done Exported, err error) {
	if w == nil {
		return done, args.Invalid("the writer is nil")
	}
	began := time.Now().UTC().Truncate(time.Second)
	firstZxid, err := leaderZxid(ctx, conn)
	if err != nil {
		return done, err
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(headerLine{formatName, formatVersion, root, began}); err != nil {
		return done, err
	}
	for node, err := range persistentNodes(ctx, conn, root, !options.NoACLs) {
		if err == nil {
			err = encoder.Encode(lineOf(recordOf(node, root)))
		}
		if err != nil {
			return done, err
		}
		done.Nodes++
		if max(node.Stat.Mzxid, node.Stat.Pzxid) > firstZxid {
			done.Changed++
		}
		tell(options.Each, node.Path)
	}
	lastZxid, err := leaderZxid(ctx, conn)
	if err != nil {
		return done, err
	}
	if err := encoder.Encode(nodeLine{End: &endLine{done.Nodes, fmt.Sprintf("%#x", lastZxid)}}); err != nil {
		return done, err
	}
	return done, buffered.Flush()
}

func tell(each func(path string), path string) {
	if each != nil {
		each(path)
	}
}

// Copy is [Export] and then [Import], through a temporary file that only this user
// can read. The two connections may be one, and the target may lie below the source.
func Copy(ctx context.Context, from zkrecipes.Conn, source string, to zkrecipes.Conn, target string, reading ExportOptions, writing ImportOptions) (exported Exported, imported Imported, err error) {
	err = withTemporaryFile(func(file *os.File) error {
		exported, err = Export(ctx, from, source, file, reading)
		if err == nil {
			imported, err = importFrom(ctx, to, target, file, 0, writing)
		}
		return err
	})
	return exported, imported, err
}

func withTemporaryFile(use func(*os.File) error) error {
	file, err := os.CreateTemp("", "zkrecipes-export-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // for Windows, which keeps the name of an open file
	defer file.Close()
	_ = os.Remove(file.Name()) // so that a crash leaves no secrets behind
	return use(file)
}
