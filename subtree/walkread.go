package subtree

import (
	"context"
	"slices"

	"github.com/zkrecipes/zkrecipes"
)

const (
	nodesPerSample = 64
	smallData      = 2 << 10 // bytes
)

// readEach lists the nodes, and reads the details that the walk wants.
func (w *walker) readEach(ctx context.Context, picked []*step) error {
	// Listings that are neighbours share a request.
	queries := queriesFor(picked, zkrecipes.ChildrenQuery)
	if w.options.ACL {
		queries = append(queries, queriesFor(picked, zkrecipes.ACLQuery)...)
	} else if w.options.Stat || w.options.Data {
		queries = append(queries, queriesFor(picked, zkrecipes.StatQuery)...)
	}
	results, err := w.conn.Read(ctx, queries...)
	if err != nil {
		return err
	}
	for i, s := range picked {
		s.takeListing(results[i])
		if len(results) > len(picked) {
			detail := results[len(picked)+i]
			s.node.Stat, s.node.ACL = detail.Stat, detail.ACL
			if s.err == nil {
				s.err = detail.Err
			}
		}
	}
	return nil
}

func (s *step) takeListing(listing zkrecipes.Result) {
	s.err, s.node.Children = listing.Err, slices.Sorted(slices.Values(listing.Children))
}

// areSmall reports whether readSmall is the faster way to the nodes' Stat, going by a sample.
func (w *walker) areSmall(ctx context.Context, picked []*step) (bool, error) {
	if w.options.ACL || !w.options.Stat && !w.options.Data || len(picked) < nodesPerSample {
		return false, nil
	}
	var samples []zkrecipes.Query
	for stretch := range slices.Chunk(picked, nodesPerSample) {
		samples = append(samples, zkrecipes.StatQuery(stretch[len(stretch)-1].node.Path))
	}
	results, err := w.conn.Read(ctx, samples...)
	return !slices.ContainsFunc(results, func(r zkrecipes.Result) bool { return r.Stat.DataLength > smallData }), err
}

// readSmall gets each Stat together with the data, since a server merges those
// reads but not reads of a Stat alone. It then lists only the nodes that have children.
func (w *walker) readSmall(ctx context.Context, picked []*step) error {
	results, err := w.conn.Read(ctx, queriesFor(picked, zkrecipes.DataQuery)...)
	if err != nil {
		return err
	}
	var parents []*step
	for i, s := range picked {
		s.node.Stat, s.err = results[i].Stat, results[i].Err
		if s.node.Stat.NumChildren > 0 {
			parents = append(parents, s)
		}
	}
	listings, err := w.conn.Read(ctx, queriesFor(parents, zkrecipes.ChildrenQuery)...)
	for i, listing := range listings {
		parents[i].takeListing(listing)
	}
	return err
}
