package subtree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// DefaultMaxReplay is the default of [ImportOptions].MaxReplay.
const DefaultMaxReplay = 1_000_000

var (
	// ErrCounter says that a node's version or its count of children is too high
	// to carry over, so that ids or positions drawn from it would repeat.
	ErrCounter = zkconn.NewError("a counter is too high to carry over", zkconn.State)
	// ErrTokens says that the target's zxid is lower than that of the source, so
	// that fencing tokens would repeat.
	ErrTokens = zkconn.NewError("fencing tokens would repeat", zkconn.State)
)

// ImportOptions change what [Import] accepts.
type ImportOptions struct {
	// DryRun stops after the check.
	DryRun bool
	// NoACLs gives every node the client's default ACL.
	NoACLs bool
	// MaxReplay bounds the steps by which one counter of one node is raised.
	// ZooKeeper cannot set a counter, so each step is a write.
	MaxReplay uint32
	// ResetCounters lets a counter that needs more steps start over.
	ResetCounters bool
	// ResetTokens accepts an ensemble whose zxid is lower than that of the source.
	ResetTokens bool
	// Checked and Each, if set, are told of every node as it is checked, and as it is queued for writing.
	Checked, Each func(path string)
}

// Imported says what [Import] wrote, or in a dry run would write.
type Imported struct {
	// Nodes is their number.
	Nodes int
	// Time is when the export began. Ids and positions that the source gave out
	// after it are not in the file, and will be given out again.
	Time time.Time
	// Reset counts the counters that started over.
	Reset int
	// Revisions counts the values in configs' histories that were left out, as they
	// are named for zxids that the target has not reached. That takes ResetTokens.
	Revisions int
}

// Import creates the nodes of an export at and below root, which must be missing,
// or without data and children. Missing parents are created.
//
// Each node gets its data, its ACL, its data version, and the number that its next
// sequential child gets. Times and zxids are new, and containers and TTL nodes
// become persistent, since ZooKeeper does not tell them apart. Keep other clients
// away from root until Import returns. Until all is written root has the child
// [IncompleteName], which may raise its next sequence number by one.
//
// The export is read twice, first to check it. A reader that cannot seek is kept
// in a temporary file for that.
func Import(ctx context.Context, conn zkrecipes.Conn, root string, r io.Reader, options ImportOptions) (done Imported, err error) {
	if r == nil {
		return done, args.Invalid("the reader is nil")
	}
	if file, ok := r.(io.ReadSeeker); ok {
		if start, err := file.Seek(0, io.SeekCurrent); err == nil {
			return importFrom(ctx, conn, root, file, start, options)
		}
	}
	err = withTemporaryFile(func(file *os.File) error {
		_, err := io.Copy(file, r)
		if err == nil {
			done, err = importFrom(ctx, conn, root, file, 0, options)
		}
		return err
	})
	return done, err
}

func importFrom(ctx context.Context, conn zkrecipes.Conn, root string, file io.ReadSeeker, start int64, options ImportOptions) (Imported, error) {
	options.MaxReplay = cmp.Or(options.MaxReplay, DefaultMaxReplay)
	target, err := openTarget(ctx, conn, root)
	if err != nil {
		return Imported{}, err
	}
	pass := func(r *restorer) (*decoder, error) {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return nil, err
		}
		d := new(decoder)
		return d, r.restore(ctx, d.records(file))
	}

	check := &restorer{target: target, options: options}
	export, err := pass(check)
	if err == nil && target.zxid < export.zxid && !options.ResetTokens {
		err = zkconn.Because(ErrTokens, "they are drawn from the zxid, which was %#x at the source and is %#x here", export.zxid, target.zxid)
	}
	if err != nil {
		return Imported{}, fmt.Errorf("nothing was imported: %w", err)
	}
	done := Imported{Nodes: export.nodes - check.revisions, Time: export.header.Time, Reset: check.reset, Revisions: check.revisions}
	if options.DryRun {
		return done, nil
	}

	write := &restorer{target: target, options: options, batch: &batch{conn: conn}, severalNodes: export.nodes > 1}
	if _, err := pass(write); err != nil {
		if write.batch.applied == 0 && !errors.Is(err, zkrecipes.ErrUnknownOutcome) {
			return Imported{}, fmt.Errorf("nothing was imported: %w", err)
		}
		return Imported{}, fmt.Errorf("%s is incomplete, and its counters may be too low; delete it before another try: %w", root, err)
	}
	return done, nil
}
