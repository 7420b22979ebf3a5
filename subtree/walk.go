package subtree

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
)

// What a walk asks for at once, and may hold ahead of its caller.
const (
	maxWindow     = 1024    // nodes
	maxNamesAhead = 1 << 16 // names in listings
	maxDataAhead  = 4 << 20 // bytes
)

// Node is one node that a walk met.
type Node struct {
	// Path is as the connection names it.
	Path string
	// Depth is 0 for the walk's root.
	Depth int
	// Children are the sorted names below it. Do not modify them.
	Children []string
	// Stat is set if the walk reads any of Stat, ACL and Data.
	Stat zkrecipes.Stat
	// ACL is set if the walk reads it.
	ACL []zkrecipes.ACL
	// Data is set if the walk reads it.
	Data []byte
}

// WalkOptions say what [Walk] reads. Names alone are fastest.
type WalkOptions struct {
	// Stat, ACL and Data each fill that field of a Node.
	Stat, ACL, Data bool
	// Prune, if set, keeps the walk from going below a node for which it returns
	// true. It is called ahead of the loop, and before the node's Data is read.
	Prune func(Node) bool
}

// Walk yields root and all below it in tree order, as fresh as the leader's.
//
// A node that may not be read comes with its Path and an error that matches
// zkrecipes.ErrNoAuth, and the walk goes on past it. Any other error, such as
// that of a missing root, is the last. Nodes deleted meanwhile are left out.
func Walk(ctx context.Context, conn zkrecipes.Conn, root string, options WalkOptions) iter.Seq2[Node, error] {
	return func(yield func(Node, error) bool) {
		w := &walker{conn: conn, options: options, widths: map[int]int{}, ahead: []*step{{node: Node{Path: root}, state: named}}}
		_, err := leaderZxid(ctx, conn)
		for err == nil && len(w.ahead) > 0 {
			var ready []*step
			ready, err = w.advance(ctx)
			for _, s := range ready {
				if s.node.Depth > 0 && errors.Is(s.err, zkrecipes.ErrNoNode) {
					continue
				}
				if !yield(s.node, s.err) || s.err != nil && !errors.Is(s.err, zkrecipes.ErrNoAuth) {
					return
				}
			}
		}
		if err != nil {
			yield(Node{Path: root}, err)
		}
	}
}

type stepState int

const (
	named    stepState = iota // the node is yet to be read
	read                      // it waits for the caller
	siblings                  // the step stands for the node's Children, none of them read
)

type step struct {
	node  Node
	state stepState
	err   error
}

type walker struct {
	conn    zkrecipes.Conn
	options WalkOptions
	ahead   []*step     // in tree order
	widths  map[int]int // by depth, how many children its nodes have lately had
}

// width starts high, so that the first nodes of a level come a few at a time.
func (w *walker) width(depth int) int { return cmp.Or(w.widths[depth], maxNamesAhead/8) }

// advance returns the next nodes in order.
func (w *walker) advance(ctx context.Context) ([]*step, error) {
	if w.ahead[0].state != read {
		if err := w.readAhead(ctx); err != nil {
			return nil, err
		}
	}
	count, bytes := 0, 0
	for count < len(w.ahead) && w.ahead[count].state == read && bytes < maxDataAhead {
		if w.options.Data {
			bytes += int(w.ahead[count].node.Stat.DataLength)
		}
		count++
	}
	ready := slices.Clone(w.ahead[:count])
	w.ahead = slices.Delete(w.ahead, 0, count)
	if err := w.readData(ctx, ready); err != nil {
		return nil, err
	}
	return ready, nil
}

// pick names the first unread nodes, from as many directories as it takes to fill the window.
func (w *walker) pick() (picked []*step) {
	var ahead []*step
	names := 0
	for _, s := range w.ahead {
		switch {
		case s.state == named:
			picked = append(picked, s)
		case s.state == read:
			names += len(s.node.Children)
		case len(ahead) < 4*maxWindow && names < maxNamesAhead:
			width := w.width(s.node.Depth + 1)
			count := min(maxWindow-len(picked), len(s.node.Children), 1+(maxNamesAhead-names)/width)
			names += count * width
			for _, name := range s.node.Children[:count] {
				child := &step{node: Node{Path: zpath.Join(s.node.Path, name), Depth: s.node.Depth + 1}}
				picked, ahead = append(picked, child), append(ahead, child)
			}
			s.node.Children = s.node.Children[count:]
		}
		if s.state != siblings || len(s.node.Children) > 0 {
			ahead = append(ahead, s)
		}
	}
	w.ahead = ahead
	return picked
}

func (w *walker) readAhead(ctx context.Context) error {
	picked := w.pick()
	small, err := w.areSmall(ctx, picked)
	if err != nil {
		return err
	}
	if small {
		err = w.readSmall(ctx, picked)
	} else {
		err = w.readEach(ctx, picked)
	}
	if err != nil {
		return err
	}
	widest := map[int]int{}
	for _, s := range picked {
		widest[s.node.Depth] = max(widest[s.node.Depth], len(s.node.Children))
	}
	for depth, width := range widest {
		w.widths[depth] = max(width, w.width(depth)/16, 1)
	}
	w.descend()
	return nil
}

// descend puts the children of each node that was just read right behind it.
func (w *walker) descend() {
	ahead := make([]*step, 0, len(w.ahead))
	for _, s := range w.ahead {
		ahead = append(ahead, s)
		if s.state != named {
			continue
		}
		s.state = read
		if s.err == nil && len(s.node.Children) > 0 && (w.options.Prune == nil || !w.options.Prune(s.node)) {
			ahead = append(ahead, &step{node: s.node, state: siblings})
		}
	}
	w.ahead = ahead
}

func (w *walker) readData(ctx context.Context, ready []*step) error {
	if !w.options.Data {
		return nil
	}
	filled := slices.DeleteFunc(slices.Clone(ready), func(s *step) bool { return s.err != nil || s.node.Stat.DataLength == 0 })
	if len(filled) == 0 {
		return nil
	}
	results, err := w.conn.Read(ctx, queriesFor(filled, zkrecipes.DataQuery)...)
	for i, result := range results {
		filled[i].node.Data, filled[i].node.Stat, filled[i].err = result.Data, result.Stat, result.Err
	}
	return err
}

func queriesFor(steps []*step, query func(string) zkrecipes.Query) []zkrecipes.Query {
	queries := make([]zkrecipes.Query, len(steps))
	for i, s := range steps {
		queries[i] = query(s.node.Path)
	}
	return queries
}

// leaderZxid has the server catch up with its leader, and returns how far they have come.
func leaderZxid(ctx context.Context, conn zkrecipes.Conn) (int64, error) {
	if conn == nil {
		return 0, args.ErrNilConn
	}
	results, err := conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.StatQuery("/"))
	if err != nil {
		return 0, err
	}
	return max(results[0].Zxid, results[1].Zxid), nil
}
