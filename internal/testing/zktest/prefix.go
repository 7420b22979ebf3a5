package zktest

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes"
)

// Prefixed puts Prefix before every path. It uses public names only, as a user's wrapper would.
type Prefixed struct {
	zkrecipes.Conn
	Prefix string
}

// Read implements [zkrecipes.Conn].
func (p Prefixed) Read(ctx context.Context, queries ...zkrecipes.Query) ([]zkrecipes.Result, error) {
	results, err := p.Conn.Read(ctx, p.queries(queries)...)
	p.restore(results)
	return results, p.restoreError(err)
}

// Write implements [zkrecipes.Conn].
func (p Prefixed) Write(ctx context.Context, txn zkrecipes.Txn) (zkrecipes.Commit, error) {
	txn.Ops, txn.Then = slices.Clone(txn.Ops), p.queries(txn.Then)
	for i := range txn.Ops {
		txn.Ops[i].Path = p.add(txn.Ops[i].Path)
	}
	commit, err := p.Conn.Write(ctx, txn)
	p.restore(commit.Results)
	p.restore(commit.Reads)
	return commit, p.restoreError(err)
}

func (p Prefixed) queries(queries []zkrecipes.Query) []zkrecipes.Query {
	queries = slices.Clone(queries)
	for i := range queries {
		queries[i].Path = p.add(queries[i].Path)
	}
	return queries
}

func (p Prefixed) restore(results []zkrecipes.Result) {
	for i := range results {
		results[i].Path, results[i].Err = p.strip(results[i].Path), p.restoreError(results[i].Err)
	}
}

func (p Prefixed) restoreError(err error) error {
	if failure, ok := errors.AsType[*zkrecipes.Error](err); ok {
		return &zkrecipes.Error{Op: failure.Op, Path: p.strip(failure.Path), Index: failure.Index, Err: failure.Err}
	}
	return err
}

func (p Prefixed) add(path string) string {
	switch {
	case path == "/":
		return p.Prefix
	case strings.HasPrefix(path, "/"):
		return p.Prefix + path
	}
	return path // to be refused
}

func (p Prefixed) strip(path string) string {
	if path == p.Prefix {
		return "/"
	}
	return strings.TrimPrefix(path, p.Prefix)
}
