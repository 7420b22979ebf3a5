package discovery

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"weak"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/pathcache"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// catalog is the decoded instances that a service and its views share. It
// passes each change on to them, so that none costs time for every instance.
type catalog struct {
	name, dir string
	settings  settings
	log       *zap.Logger
	follower  *mirror.Follower[version]

	// Only derive uses these.
	skipped    map[string]error // by path
	skippedErr error

	mu          sync.RWMutex // also guards the views; only derive changes version and candidates
	version     version
	candidates  map[string]*candidate   // by path
	views       []weak.Pointer[Service] // so that a view needs no Close
	noInstances error
}

// version is one state of the service.
type version struct {
	snapshots snapshots
	status
}

type status struct {
	stale bool
	err   error
}

// errNoRecord is a node that is no instance, and no fault either: a directory, or a copy of a record.
var errNoRecord = errors.New("the node is no instance")

func (c *catalog) decode(node pathcache.Node) (Instance, error) {
	if isDirectory(node.Data, node.Stat.EphemeralOwner) {
		return Instance{}, errNoRecord
	}
	return decode(c.name, zpath.Unescape(node.Name), node.Data)
}

// derive decodes before it takes the mutex, and then applies all changes at once.
func (c *catalog) derive(now snapshots) (version, bool) {
	if now == c.version.snapshots {
		return c.version, false
	}
	changed := c.decodeChanges(now)
	stale, err := now.status()
	next := version{now, status{stale, cmp.Or(err, c.skippedErr)}}

	c.mu.Lock()
	defer c.mu.Unlock()
	for path, candidate := range changed {
		if candidate == nil {
			delete(c.candidates, path)
		} else {
			c.candidates[path] = candidate
		}
	}
	c.eachView(func(view *Service) {
		for path, candidate := range changed {
			view.set(path, candidate)
		}
		if next.status != c.version.status {
			view.state.Store(nil)
		}
	})
	if next.status != c.version.status {
		c.explainEmptiness(next.err)
	}
	c.version = next
	return next, true
}

// decodeChanges returns the new candidate of each changed path, or nil if it has none.
func (c *catalog) decodeChanges(now snapshots) map[string]*candidate {
	changed := map[string]*candidate{}
	skippedChanged := false
	for change := range now.since(c.version.snapshots) {
		path := change.Node.Path
		skippedChanged = skippedChanged || c.skipped[path] != nil
		delete(c.skipped, path)
		changed[path] = nil
		if change.Kind == pathcache.Removed {
			continue
		}
		switch instance, err := c.decode(change.Node); {
		case err == nil:
			changed[path] = c.newCandidate(path, instance)
		case !errors.Is(err, errNoRecord):
			c.skipped[path], skippedChanged = err, true
			c.log.Warn("bad instance record skipped", zap.String("path", path), zap.Error(err))
		}
	}
	if skippedChanged {
		c.skippedErr = skippedError("watch", c.dir, c.skipped)
	}
	return changed
}

func (c *catalog) newCandidate(path string, instance Instance) *candidate {
	next := &candidate{Instance: instance, path: path, hash: xxhash.Sum64String(instance.ID)}
	if old := c.candidates[path]; old != nil && old.HostPort() == instance.HostPort() {
		next.health = old.health
	} else {
		next.health = &health{catalog: c, path: path}
	}
	return next
}

// explainEmptiness makes the error ahead of time, so that a pick allocates nothing.
func (c *catalog) explainEmptiness(cause error) {
	err := ErrNoInstances
	if errors.Is(cause, ErrIncomplete) {
		err = zkconn.Because(ErrNoInstances, "%w", cause)
	}
	c.noInstances = &zkconn.Error{Op: "pick", Path: c.dir, Index: -1, Err: err}
}

// attach fills a view, and keeps it up to date from then on.
func (c *catalog) attach(view *Service) *Service {
	c.mu.Lock()
	defer c.mu.Unlock()
	for path, candidate := range c.candidates {
		view.set(path, candidate)
	}
	if len(c.views) == cap(c.views) {
		c.eachView(func(*Service) {})
	}
	c.views = append(c.views, weak.Make(view))
	return view
}

// reconsider tells the views that an instance's health has changed.
func (c *catalog) reconsider(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eachView(func(view *Service) { view.updatePools(path) })
}

// eachView also drops the views that nobody uses any more.
func (c *catalog) eachView(visit func(*Service)) {
	c.views = slices.DeleteFunc(c.views, func(pointer weak.Pointer[Service]) bool {
		view := pointer.Value()
		if view != nil {
			visit(view)
		}
		return view == nil
	})
}
