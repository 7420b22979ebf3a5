// Package record keeps a recipe's shared state in one node, as JSON that names
// its recipe and the version of its format.
package record

import (
	"bytes"
	"encoding/json"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Header is embedded in each record.
type Header struct {
	Recipe string `json:"recipe"`
	Format int    `json:"format"`
}

// Decode fails with waitline.ErrMismatch unless the data is a record with the header.
func Decode[T any](want Header, path string, data []byte) (value T, err error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff")) // an operator's editor may add one
	var found Header
	if json.Unmarshal(data, &found) != nil || found.Recipe != want.Recipe {
		return value, zkconn.Because(waitline.ErrMismatch, "%q holds %d bytes that are no %s record", path, len(data), want.Recipe)
	}
	if found.Format != want.Format {
		return value, zkconn.Because(waitline.ErrMismatch, "%q has format %d, and this release knows format %d", path, found.Format, want.Format)
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, zkconn.Because(waitline.ErrMismatch, "%q is damaged: %v", path, err)
	}
	return value, nil
}

// Replace returns the operation that stores value in the node that was read as
// found. It fails with a conflict if that node has changed, gone or come since.
func Replace[T any](path string, found zkrecipes.Result, value T) (zkrecipes.Op, error) {
	data, err := json.Marshal(value)
	if found.Err != nil {
		return zkrecipes.CreateOp(path, data, zkrecipes.WithParents()), err
	}
	return zkrecipes.SetOp(path, data, found.Stat.Version), err
}
