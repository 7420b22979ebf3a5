// Package serverclock reads the only clock that all clients share.
package serverclock

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// Now returns a time that the server's clock has reached. A server tells the
// time only by stamping a write, so Now writes a child of dir that is gone when
// its transaction ends. It creates dir if that is missing.
func Now(ctx context.Context, conn zkrecipes.Conn, dir string) (time.Time, error) {
	path := zpath.Join(dir, "clock-"+uuid.NewString())
	commit, err := conn.Write(ctx, zkrecipes.Txn{AnySession: true, Repeatable: true, Ops: []zkrecipes.Op{
		zkrecipes.CreateOp(path, nil, zkrecipes.WithParents()),
		zkrecipes.SetOp(path, nil, zkrecipes.AnyVersion),
		zkrecipes.DeleteOp(path, zkrecipes.AnyVersion),
	}})
	if err != nil {
		return time.Time{}, err
	}
	set := commit.Results[1]
	return time.UnixMilli(set.Stat.Mtime).UTC(), set.Err
}
