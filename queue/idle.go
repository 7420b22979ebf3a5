package queue

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
	"github.com/zkrecipes/zkrecipes/internal/recipe/waitline"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// idler is the place of the one idle consumer that watches the queue. The
// others wait in line for it, so an item wakes no herd.
type idler struct {
	line    waitline.Line
	hold    *waitline.Hold     // nil unless it is ours
	watcher *zkrecipes.Watcher // nil unless its watch stands
}

// wait is for a scan that found nothing. It returns when the scan should look again.
func (l *idler) wait(ctx context.Context, s *scan) (err error) {
	if l.hold == nil {
		if l.hold, err = l.line.Acquire(ctx); err != nil {
			s.outdated.Store(true)
			return err
		}
	}
	if l.watcher == nil {
		// Only a pass that begins under the watch can leave the rest to it.
		s.outdated.Store(true)
		l.watcher = zkrecipes.NewWatcher()
		if _, err = s.log.Read(ctx, zkrecipes.TreeQuery(s.log.Dir, l.watcher)); err != nil {
			l.leave()
		}
		return err
	}
	select {
	case <-l.watcher.Ready():
		if events, reset := l.watcher.Take(); reset {
			l.unwatch()
		} else {
			follow(s, events)
		}
	case <-l.hold.Context().Done():
		l.leave()
	case <-ctx.Done():
		return zkconn.Ended(ctx)
	}
	return nil
}

// follow gives the scan the items that were put or given back.
func follow(s *scan, events []zkrecipes.Event) {
	free, surelyFree := map[seglog.Position]bool{}, true
	for _, event := range events {
		path, isClaim := strings.CutSuffix(event.Path, "/"+claimName)
		position, isItem := s.log.Parse(path)
		created := event.Type == zkrecipes.NodeCreated
		switch {
		case created && zpath.Parent(path) == s.log.Dir:
			s.outdated.Store(true) // a pass removes the segments that are used up
		case !isItem || event.Type == zkrecipes.NodeDataChanged:
		case created != isClaim:
			// A claim also goes just before its item does.
			free[position], surelyFree = true, surelyFree && created
		default:
			delete(free, position)
		}
	}
	s.resume(slices.Sorted(maps.Keys(free)), surelyFree)
}

func (l *idler) unwatch() {
	if l.watcher != nil {
		l.watcher.Close()
		l.watcher = nil
	}
}

// leave does not block.
func (l *idler) leave() {
	if l.unwatch(); l.hold != nil {
		_ = l.hold.Release(ended())
		l.hold = nil
	}
}
