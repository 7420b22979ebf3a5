package queue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/seglog"
)

const (
	maxPriority = 100
	lanePrefix  = "priority_"
	// An id has the lane in the bits above this one.
	laneShift = 55
)

// lane is the log of one priority. The plain lane is the one that Put writes. The
// others lie in its directory, so one listing and one watch cover them all, and
// their items start with a header.
type lane struct {
	log      *seglog.Log
	priority int
	plain    bool
}

type lanes struct {
	plain *lane

	mu         sync.Mutex
	byPriority map[int]*lane
}

// compareLanes puts first the lane that is served first. Items that were delayed
// have waited already, and go before the plain ones.
func compareLanes(a, b *lane) int { return cmp.Compare(b.rank(), a.rank()) }

func (l *lane) rank() int {
	if l.plain {
		return -1
	}
	return 2 * l.priority
}

func checkPriority(priority int) error {
	if priority < -maxPriority || priority > maxPriority {
		return invalid("a priority must be from %d to %d, not %d", -maxPriority, maxPriority, priority)
	}
	return nil
}

func (s *store) laneFor(priority int) *lane {
	l := &s.lanes
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byPriority == nil {
		l.byPriority = map[int]*lane{}
	}
	if l.byPriority[priority] == nil {
		l.byPriority[priority] = &lane{priority: priority, log: &seglog.Log{
			Conn: s.conn, Account: &s.account, Signals: true,
			Dir: seglog.Below(s.items.Dir, lanePrefix+strconv.Itoa(priority)), Kind: "zkrecipes queue priority",
		}}
	}
	return l.byPriority[priority]
}

// laneNamed returns nil for a name that is no lane's.
func (s *store) laneNamed(name string) *lane {
	priority, err := strconv.Atoi(strings.TrimPrefix(name, lanePrefix))
	if err != nil || name != lanePrefix+strconv.Itoa(priority) || checkPriority(priority) != nil {
		return nil
	}
	return s.laneFor(priority)
}

// lanesIn returns the plain lane, and then the others in order.
func (s *store) lanesIn(root seglog.View) []*lane {
	found := []*lane{s.lanes.plain}
	for _, name := range root.Others {
		if l := s.laneNamed(name); l != nil {
			found = append(found, l)
		}
	}
	slices.SortFunc(found[1:], compareLanes)
	return found
}

// otherDirs is the account's Elsewhere.
func (s *store) otherDirs(ctx context.Context, root seglog.View, withDead bool) (dirs []seglog.Dir, err error) {
	var logs []*seglog.Log
	for _, l := range s.lanesIn(root)[1:] {
		logs = append(logs, l.log)
	}
	if withDead {
		logs = append(logs, &s.dead)
	}
	dirs, err = seglog.DirsOf(ctx, logs)
	if err != nil || !slices.Contains(root.Others, delayedName) {
		return dirs, err
	}
	delayed, err := s.delayedDirs(ctx)
	return append(dirs, delayed...), err
}

// item is where an item is stored.
type item struct {
	lane     *lane
	position seglog.Position
}

func (i item) node() string { return i.lane.log.Path(i.position) }

func (i item) id() int64 {
	if i.lane.plain {
		return int64(i.position)
	}
	return int64(i.lane.priority+maxPriority+1)<<laneShift | int64(i.position)
}

// itemAt undoes node.
func (s *store) itemAt(path string) (item, bool) {
	name, _, _ := strings.Cut(strings.TrimPrefix(path, s.items.Dir+"/"), "/")
	l := cmp.Or(s.laneNamed(name), s.lanes.plain)
	position, ok := l.log.Parse(path)
	return item{l, position}, ok
}

// header is the first line of every node but a plain item's.
type header struct {
	ID       *int64 `json:"id,omitempty"`       // once the item has been delivered
	Attempts int    `json:"attempts,omitempty"` // used up before it came here
	Priority int    `json:"priority,omitempty"` // where no lane says so
	Reason   string `json:"reason,omitempty"`   // of a dead letter
}

func (h header) before(value []byte) []byte {
	line, _ := json.Marshal(h) // it holds nothing that could fail
	return slices.Concat(line, []byte("\n"), value)
}

// parseHeader returns the whole node as the value if it has no valid header.
func parseHeader(node []byte) (header, []byte, error) {
	line, value, found := bytes.Cut(node, []byte("\n"))
	h, err := codec.JSON[header]().Decode(line)
	if !found || err != nil || h.Attempts < 0 || h.Attempts > 1<<30 || checkPriority(h.Priority) != nil {
		return header{}, node, invalid("the node does not start with a valid line of JSON")
	}
	return h, value, nil
}
