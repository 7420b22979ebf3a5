package subtree

import (
	"context"
	"errors"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// IncompleteName is the child that the root of an import has from the import's
// first write until all nodes and counters are there.
const IncompleteName = "zkrecipes-import-incomplete"

// ErrIncomplete says that an import is under way, or was cut short. Nodes may be
// missing, and ids and positions may repeat.
var ErrIncomplete = zkconn.NewError("an import has not finished", zkconn.State)

// CheckComplete returns [ErrIncomplete] if path is at or below the root of an
// import that has not finished. Recipes do not look for that, so call it at the
// start of a program whose nodes may have been restored. It takes one round trip.
func CheckComplete(ctx context.Context, conn zkrecipes.Conn, path string) error {
	if conn == nil {
		return args.ErrNilConn
	}
	if err := zpath.Validate(path, false); err != nil {
		return zkconn.Named("read", path, zkconn.Because(zkrecipes.ErrInvalidPath, "%v", err))
	}
	queries := []zkrecipes.Query{zkrecipes.SyncQuery()}
	for _, dir := range append(zpath.Ancestors(path), path, "/") {
		queries = append(queries, zkrecipes.StatQuery(zpath.Join(dir, IncompleteName)))
	}
	results, err := conn.Read(ctx, queries...)
	if err != nil {
		return err
	}
	for _, marker := range results[1:] {
		if marker.Err == nil || errors.Is(marker.Err, zkrecipes.ErrNoAuth) {
			return incomplete(zpath.Parent(marker.Path))
		}
	}
	return nil
}

func incomplete(root string) error {
	return zkconn.Because(ErrIncomplete, "%s may lack nodes, and its ids and positions may repeat; unless the import still runs, delete what it wrote and import again", root)
}
