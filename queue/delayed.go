package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
)

// Delayed items lie in a tree that is sorted by when they are due, so consumers
// read only its first branch. Each number counts from 1970:
//
//	delayed/<hour>/<second>/<millisecond>-<random>-<sequence>
const (
	delayedName = "delayed"
	maxDelay    = 10 * 366 * 24 * time.Hour
)

// levels has what the numbers at each depth of the tree count.
var levels = [...]time.Duration{time.Hour, time.Second, time.Millisecond}

func checkDelay(delay time.Duration) error {
	if delay > maxDelay {
		return invalid("a delay can be ten years at most, not %v", delay)
	}
	return nil
}

func (s *store) delayedDir() string { return seglog.Below(s.items.Dir, delayedName) }

// delay stores node, which has a header, with the rest of the addition.
func (s *store) delay(ctx context.Context, delay time.Duration, node []byte, a seglog.Addition) error {
	due, err := s.account.After(ctx, delay)
	if err != nil {
		return err
	}
	path := s.delayedDir()
	for _, unit := range levels {
		path += "/" + strconv.FormatInt(due.Add(time.Millisecond-1).UnixMilli()/unit.Milliseconds(), 10)
	}
	// A directory can be removed and made again. Without the random part, a slow
	// consumer that had read one item could then delete another of the same name.
	path = fmt.Sprintf("%s-%s-", path, rand.Text()[:8])
	a.Aside = []zkrecipes.Op{zkrecipes.CreateOp(path, node, zkrecipes.WithMode(zkrecipes.PersistentSequential), zkrecipes.WithParents())}
	return s.items.Append(ctx, a)
}

// dated is a node of the tree, and the earliest time that anything in it is due.
type dated struct {
	path string
	due  time.Time
}

func datedAt(dir, name string, level int) (dated, bool) {
	digits, _, _ := strings.Cut(name, "-")
	number, err := strconv.ParseUint(digits, 10, 63)
	unit := levels[level].Milliseconds()
	const latest = 1 << 50 // milliseconds, and far from an overflow
	return dated{dir + "/" + name, time.UnixMilli(int64(number) * unit)}, err == nil && int64(number) < latest/unit
}

// datedIn returns the queue's own among a directory's children, the earliest first.
func datedIn(dir string, names []string, level int) (nodes []dated) {
	for _, name := range names {
		if node, ok := datedAt(dir, name, level); ok {
			nodes = append(nodes, node)
		}
	}
	sequence := func(d dated) string { return d.path[strings.LastIndex(d.path, "-")+1:] }
	slices.SortFunc(nodes, func(a, b dated) int {
		if order := a.due.Compare(b.due); order != 0 {
			return order
		}
		return cmp.Compare(sequence(a), sequence(b))
	})
	return nodes
}

// dueOf returns when the delayed item at path is due, and false for any other node.
func (s *store) dueOf(path string) (time.Time, bool) {
	below, inside := strings.CutPrefix(path, s.delayedDir()+"/")
	if !inside || strings.Count(below, "/") != len(levels)-1 {
		return time.Time{}, false
	}
	node, ok := datedAt("", below[strings.LastIndex(below, "/")+1:], len(levels)-1)
	return node.due, ok
}

// delayedDirs returns the directories that hold the items.
func (s *store) delayedDirs(ctx context.Context) ([]seglog.Dir, error) {
	paths := []string{s.delayedDir()}
	for level := range len(levels) - 1 {
		queries := make([]zkrecipes.Query, len(paths))
		for i, path := range paths {
			queries[i] = zkrecipes.ChildrenQuery(path)
		}
		listings, err := s.items.Read(ctx, queries...)
		if err != nil {
			return nil, err
		}
		paths = nil
		for _, listing := range listings {
			for _, node := range datedIn(listing.Path, listing.Children, level) {
				paths = append(paths, node.path)
			}
		}
	}
	return s.items.Dirs(ctx, paths)
}
