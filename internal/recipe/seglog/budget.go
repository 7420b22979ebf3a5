package seglog

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Producers count what they add on the meter, and nobody counts what is removed.
// So the last measurement plus the meter's advance is an upper bound that costs no
// request, and the entries are measured only when that bound passes the budget.
const (
	// DefaultMaxBytes is the budget of an account for which none was asked.
	DefaultMaxBytes = 256 << 20
	// MinMaxBytes has room for the largest call.
	MinMaxBytes = 2 << 20

	// entryOverhead stands for a node's name and metadata, so that empty entries are not free.
	entryOverhead = 128
	meterUnit     = 64 << 10
	// A log that stays nearly full is measured once for each such share of its budget.
	measureShare = 64
	// Of more entries than this, a sample is measured.
	maxMeasured = 32 << 10
	dirsAtOnce  = 32
)

// CheckMaxBytes validates the argument of a recipe's WithMaxBytes.
func CheckMaxBytes(bytes int64) error {
	if bytes < MinMaxBytes {
		return zkconn.Because(zkrecipes.ErrInvalidArgument, "WithMaxBytes needs at least %d, not %d", MinMaxBytes, bytes)
	}
	return nil
}

type measurement struct {
	Bytes int64 `json:"bytes"`
	Meter int32 `json:"meter"`
	// While these two stay, no entry has come or gone.
	Entries int   `json:"entries"`
	Zxid    int64 `json:"zxid"`
}

// budget is the process's part of the accounting. The account's mutex guards it.
type budget struct {
	// unmetered is less than a unit. It starts at random, so that producers that
	// each add less than a unit are counted rightly on average.
	unmetered int64
	started   bool
	sizes     map[string]dirSize
}

type dirSize struct{ zxid, bytes int64 }

func (a *Addition) weight() int64 { return int64(a.bytes() + a.count()*entryOverhead) }

func (a *Account) maxBytes(state accountState) int64 {
	return cmp.Or(a.Asked.MaxBytes, state.MaxBytes, DefaultMaxBytes)
}

func (a *Account) hasRoom(state accountState, weight int64) bool {
	if state.Measured == nil {
		return false
	}
	room := a.maxBytes(state) - state.Measured.Bytes - weight
	added := int64(uint32(state.meter-state.Measured.Meter)) * meterUnit
	return room >= 0 && added <= max(room, a.maxBytes(state)/measureShare)
}

// charge refuses an addition that does not fit, and else returns the operations that account for it.
func (a *Account) charge(ctx context.Context, add Addition) (ops []zkrecipes.Op, err error) {
	state, weight := a.current(), add.weight()
	if add.Exempt == FromNone && !a.hasRoom(state, weight) {
		state, err = a.measure(ctx)
		if err != nil {
			return nil, err
		}
		if !a.hasRoom(state, weight) {
			return nil, zkconn.Because(ErrFull, "it holds about %d bytes of at most %d, which leaves no room for %d; WithMaxBytes raises that",
				state.Measured.Bytes, a.maxBytes(state), weight)
		}
	}
	ops = []zkrecipes.Op{zkrecipes.CheckOp(a.Path, state.version)}
	for range a.units(weight) {
		ops = append(ops, zkrecipes.SetOp(a.meterPath(), nil, zkrecipes.AnyVersion))
	}
	return ops, nil
}

func (a *Account) units(weight int64) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	b := &a.budget
	if !b.started {
		b.started, b.unmetered = true, rand.Int64N(meterUnit)
	}
	total := b.unmetered + weight
	b.unmetered = total % meterUnit
	return total / meterUnit
}

// charged takes the results of charge's operations. Whoever passes the budget
// measures at once, or each producer that has not looked for a while would add one more.
func (a *Account) charged(ctx context.Context, add Addition, results []zkrecipes.Result) {
	last := results[len(results)-1]
	if len(results) == 1 || last.Err != nil {
		return
	}
	a.mu.Lock()
	a.state.meter = last.Stat.Version
	state := a.state
	a.mu.Unlock()
	if add.Exempt == FromNone && !a.hasRoom(state, 0) {
		_, _ = a.measure(ctx) // the next append reports what is wrong
	}
}

// measure stores how much the entries take, unless that is stored already.
func (a *Account) measure(ctx context.Context) (state accountState, err error) {
	if err := a.Root.Sync(ctx); err != nil {
		return state, err
	}
	if _, err := a.Load(ctx); err != nil {
		return state, err
	}
	state = a.current()
	root, err := a.Root.survey(ctx)
	if err != nil {
		return state, err
	}
	dirs, err := a.dirs(ctx, root.View, true)
	if err != nil {
		return state, err
	}
	now, before := measurement{Meter: state.meter, Entries: entriesIn(dirs)}, state.Measured
	for _, dir := range dirs {
		now.Zxid = max(now.Zxid, dir.Stat.Pzxid)
	}
	if before != nil && before.Meter == now.Meter && before.Entries == now.Entries && before.Zxid == now.Zxid {
		return state, nil
	}
	now.Bytes, err = a.sizeOf(ctx, dirs)
	if err != nil {
		return state, err
	}
	state.Measured = &now
	err = a.Root.writeRepeatable(ctx, zkrecipes.SwapOps(a.Path, state.encode(), state.version)...)
	if retry.Is(err, retry.Conflict|retry.InDoubt) {
		return state, nil // the append's check fails, and it reads what the other has stored
	}
	if err == nil {
		state.version++
		a.remember(state)
	}
	return state, err
}

// sizeOf reads only the directories that have changed, so a call that runs out of time helps the next.
func (a *Account) sizeOf(ctx context.Context, dirs []Dir) (total int64, err error) {
	sizes := make(map[string]dirSize, len(dirs))
	var changed []Dir
	a.mu.Lock()
	for _, dir := range dirs {
		if size, known := a.budget.sizes[dir.Path]; known && size.zxid == dir.Stat.Pzxid {
			sizes[dir.Path] = size
			total += size.bytes
		} else {
			changed = append(changed, dir)
		}
	}
	a.budget.sizes = sizes
	a.mu.Unlock()

	stride := entriesIn(changed)/maxMeasured + 1
	for chunk := range slices.Chunk(changed, dirsAtOnce) {
		bytes, err := a.sample(ctx, chunk, stride)
		if err != nil {
			return 0, err
		}
		a.mu.Lock()
		for i, dir := range chunk {
			sizes[dir.Path] = dirSize{dir.Stat.Pzxid, bytes[i]}
			total += bytes[i]
		}
		a.mu.Unlock()
	}
	return total, nil
}

// sample estimates the size of each directory from one entry in every stride.
func (a *Account) sample(ctx context.Context, dirs []Dir, stride int) ([]int64, error) {
	queries := make([]zkrecipes.Query, len(dirs))
	for i, dir := range dirs {
		queries[i] = zkrecipes.ChildrenQuery(dir.Path)
	}
	listings, err := a.Root.Read(ctx, queries...)
	if err != nil {
		return nil, err
	}
	queries = nil
	var owners []int
	for i, listing := range listings {
		for n := rand.IntN(stride); n < len(listing.Children); n += stride {
			queries, owners = append(queries, zkrecipes.StatQuery(dirs[i].Path+"/"+listing.Children[n])), append(owners, i)
		}
	}
	entries, err := a.Root.Read(ctx, queries...)
	bytes := make([]int64, len(dirs))
	for i, entry := range entries {
		if entry.Err == nil {
			bytes[owners[i]] += int64(stride) * int64(entry.Stat.DataLength+entryOverhead)
		}
	}
	return bytes, err
}
