package session

import (
	"cmp"
	"context"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

var queryCodes = map[zkconn.QueryKind]wire.OpCode{
	zkconn.QueryData:     wire.OpGetData,
	zkconn.QueryStat:     wire.OpExists,
	zkconn.QueryChildren: wire.OpGetChildren,
	zkconn.QueryACL:      wire.OpGetACL,
	zkconn.QuerySync:     wire.OpSync,
	zkconn.QueryTree:     wire.OpAddWatch,
}

// Read runs queries in order. A read changes nothing, so it is asked anew if
// its session ends.
func (c *Client) Read(ctx context.Context, queries ...zkconn.Query) ([]zkconn.Result, error) {
	reads, err := c.prepareReads(queries)
	if err != nil || len(reads) == 0 {
		return nil, err
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	results, err := c.read(ctx, reads)
	if err != nil {
		return nil, zkconn.Named(queries[0].Kind.String(), queries[0].Path, err)
	}
	c.present(queries, results)
	return results, nil
}

func (c *Client) read(ctx context.Context, reads []read) ([]zkconn.Result, error) {
	for {
		s, err := c.session(ctx)
		if err != nil {
			return nil, err
		}
		call := newReadCall(reads)
		err = s.sampleSizes(ctx, reads)
		if err == nil {
			err = s.read(ctx, call)
		}
		if !expiredUnapplied(err) || ctx.Err() != nil {
			return call.results, err
		}
	}
}

func (c *Client) prepareReads(queries []zkconn.Query) ([]read, error) {
	reads := make([]read, len(queries))
	for i, query := range queries {
		path, err := c.config.absolute(query.Path, false)
		code, known := queryCodes[query.Kind]
		switch {
		case !known:
			err = zkconn.Because(zkconn.ErrInvalidArgument, "the query has no kind")
		case query.Kind == zkconn.QueryTree && query.Watcher == nil:
			err = zkconn.Because(zkconn.ErrInvalidArgument, "a tree watch needs a watcher")
		case query.Watcher != nil && (query.Kind == zkconn.QueryACL || query.Kind == zkconn.QuerySync):
			err = zkconn.Because(zkconn.ErrInvalidArgument, "this query cannot be watched")
		}
		if err != nil {
			return nil, zkconn.Named(query.Kind.String(), query.Path, err)
		}
		reads[i] = read{code: code, path: path, watcher: subscriber{query.Watcher.Notifier(), cmp.Or(query.EventPath, query.Path)}}
	}
	return reads, nil
}

// present puts the caller's paths into results and their errors.
func (c *Client) present(queries []zkconn.Query, results []zkconn.Result) {
	for i, query := range queries {
		result := &results[i]
		result.Path = query.Path
		if result.Err != nil {
			result.Err = zkconn.Named(query.Kind.String(), query.Path, c.config.explain(result.Err))
		}
	}
}

func (s *Session) read(ctx context.Context, call *readCall) error {
	s.mu.Lock()
	s.queueRead(call)
	s.mu.Unlock()
	return s.awaitRead(ctx, call)
}

func (s *Session) awaitRead(ctx context.Context, call *readCall) error {
	select {
	case <-call.done:
	case <-ctx.Done():
		s.mu.Lock()
		s.withdrawRead(call, s.interrupted(ctx))
		s.mu.Unlock()
	}
	return call.err
}
