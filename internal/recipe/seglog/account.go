package seglog

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Limits are what somebody asked for. Zero stands for the default.
type Limits struct {
	MaxBytes    int64    `json:"maxBytes,omitempty"`
	MaxLen      int      `json:"maxLen,omitempty"`
	MaxMessages int      `json:"maxMessages,omitempty"`
	MaxAge      Duration `json:"maxAge,omitempty"`
}

// Duration is stored as an operator would type it.
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// widest does not depend on who ran last, and never drops what one of them wants kept.
func widest(a, b Limits) Limits {
	return Limits{max(a.MaxBytes, b.MaxBytes), max(a.MaxLen, b.MaxLen), max(a.MaxMessages, b.MaxMessages), max(a.MaxAge, b.MaxAge)}
}

// Account is what the logs of one recipe have in common. Set its fields before its first use.
//
//	<path>        JSON: the format, the limits and the last measurement
//	<path>/meter  its version counts the bytes that were ever appended
//	<path>/clock  is written to learn the server's time
//
// Each append checks the version of <path>, so none goes by outdated limits.
type Account struct {
	Root *Log
	Path string
	// Asked is what this process's options say.
	Asked Limits
	// Elsewhere, if set, returns the directories of entries outside Root's segments.
	// Unless all are wanted, it leaves out those that count only by their bytes.
	Elsewhere func(ctx context.Context, root View, all bool) ([]Dir, error)

	mu     sync.Mutex
	state  accountState
	budget budget

	clock  clock
	warned sync.Once
}

type settings struct {
	Format string `json:"format"`
	Limits
	Measured *measurement `json:"measured,omitempty"`
}

// accountState is the account as last read or written.
type accountState struct {
	settings
	version, meter int32
}

func (a *Account) current() accountState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

func (a *Account) remember(state accountState) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state = state
}

// maxLen prefers the process's own bound, which is never wider than the stored one.
func (a *Account) maxLen() int { return cmp.Or(a.Asked.MaxLen, a.current().MaxLen) }

func (a *Account) kind() string      { return a.Root.Kind + " settings" }
func (a *Account) meterPath() string { return Below(a.Path, "meter") }

func (a *Account) queries() []zkrecipes.Query {
	return []zkrecipes.Query{zkrecipes.DataQuery(a.Path), zkrecipes.DataQuery(a.meterPath())}
}

// Load returns the stored limits, after widening them to those that were asked for.
func (a *Account) Load(ctx context.Context) (Limits, error) {
	err := a.update(ctx, a.observe)
	return a.current().Limits, err
}

// Configure stores the limits that were asked for, in place of all others.
func (a *Account) Configure(ctx context.Context) error {
	if _, err := a.Root.Look(ctx); err != nil {
		return err
	}
	return a.update(ctx, func(ctx context.Context, results []zkrecipes.Result) error {
		return a.reconcile(ctx, results, func(Limits) Limits { return a.Asked })
	})
}

func (a *Account) update(ctx context.Context, step func(context.Context, []zkrecipes.Result) error) error {
	return retry.Do(ctx, retry.Conflict|retry.InDoubt, func() error {
		results, err := a.Root.Read(ctx, a.queries()...)
		if err != nil {
			return err
		}
		return step(ctx, results)
	})
}

// observe takes the results of queries.
func (a *Account) observe(ctx context.Context, results []zkrecipes.Result) error {
	return a.reconcile(ctx, results, func(stored Limits) Limits {
		if widest(stored, a.Asked) != a.Asked.or(stored) {
			a.warned.Do(func() {
				a.Root.Conn.Logger().Warn("wider limits are stored than the options ask for; Configure replaces them", zap.String("path", a.Path))
			})
		}
		return widest(stored, a.Asked)
	})
}

func (l Limits) or(b Limits) Limits {
	return Limits{cmp.Or(l.MaxBytes, b.MaxBytes), cmp.Or(l.MaxLen, b.MaxLen), cmp.Or(l.MaxMessages, b.MaxMessages), cmp.Or(l.MaxAge, b.MaxAge)}
}

// reconcile writes what is missing or has to change.
func (a *Account) reconcile(ctx context.Context, results []zkrecipes.Result, change func(Limits) Limits) (err error) {
	node, meter := results[0], results[1]
	state := accountState{settings{Format: a.kind() + " " + format}, node.Stat.Version, meter.Stat.Version}
	if node.Err == nil {
		state.settings, err = a.parse(node.Data)
		if err != nil {
			return err
		}
	}
	stored := state.Limits
	state.Limits = change(stored)
	var ops []zkrecipes.Op
	if meter.Err != nil {
		state.Measured = nil
	}
	if node.Err != nil {
		ops = append(ops, zkrecipes.CreateOp(a.Path, state.encode(), zkrecipes.WithParents()))
	} else if state.Limits != stored || meter.Err != nil {
		ops = zkrecipes.SwapOps(a.Path, state.encode(), state.version)
		state.version++
	}
	if meter.Err != nil {
		ops = append(ops, zkrecipes.CreateOp(a.meterPath(), nil))
	}
	if len(ops) > 0 {
		err = a.Root.writeRepeatable(ctx, ops...)
	}
	if err == nil {
		a.remember(state)
	}
	return err
}

func (s settings) encode() []byte {
	data, _ := json.Marshal(s) // it holds nothing that could fail
	return data
}

func (a *Account) parse(data []byte) (settings, error) {
	// The format comes first, since a later one may not fit the record.
	marker, _ := codec.JSON[struct{ Format string }]().Decode(data)
	if err := checkFormat(a.Path, a.kind(), marker.Format); err != nil {
		return settings{}, err
	}
	s, err := codec.JSON[settings]().Decode(data)
	if err != nil {
		return s, zkconn.Because(zkrecipes.ErrInvalidArgument, "cannot read %s: %w", a.Path, err)
	}
	if widest(s.Limits, Limits{}) != s.Limits {
		return s, zkconn.Because(zkrecipes.ErrInvalidArgument, "%s has a negative limit", a.Path)
	}
	return s, nil
}

// Len counts the entries that MaxLen bounds, as fresh as the leader has them.
func (a *Account) Len(ctx context.Context) (int, error) {
	s, err := a.Root.Survey(ctx)
	if err != nil {
		return 0, err
	}
	return a.count(ctx, s.View)
}

// maxRecounts is for entries that keep moving. The highest count then stands, unless it is 0.
const maxRecounts = 3

// count repeats if the signal has moved: an entry may have gone from a directory
// that was not yet counted to one that was.
func (a *Account) count(ctx context.Context, root View) (highest int, err error) {
	for recounts := 0; ; recounts++ {
		dirs, err := a.dirs(ctx, root, false)
		if err != nil || len(root.Others) == 0 {
			return entriesIn(dirs), err
		}
		after, err := a.Root.survey(ctx)
		if err != nil || after.Signal == root.Signal {
			return entriesIn(dirs), err
		}
		highest, root = max(highest, entriesIn(dirs)), after.View
		if recounts >= maxRecounts && highest > 0 {
			return highest, nil
		}
	}
}

func (a *Account) dirs(ctx context.Context, root View, all bool) ([]Dir, error) {
	s, err := root.Survey(ctx)
	if err != nil || a.Elsewhere == nil {
		return s.Dirs(), err
	}
	others, err := a.Elsewhere(ctx, root, all)
	return append(s.Dirs(), others...), err
}
