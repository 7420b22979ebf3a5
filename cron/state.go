package cron

import (
	"context"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/recipe/record"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// lateness is how long after its time a tick still starts under [None].
const lateness = time.Minute

var stateHeader = record.Header{Recipe: "cron", Format: 1}

// Run is what is stored of a run. Its times are the server's.
type Run struct {
	// Tick is when the tick was due. It is zero if there is no such run.
	Tick time.Time `json:"tick"`
	// Attempt counts the runs of this tick. It is 0 for one that an earlier schedule left to run.
	Attempt int `json:"attempt"`
	// Started is when this attempt began.
	Started time.Time `json:"started"`
	// Finished is when its function returned, or zero.
	Finished time.Time `json:"finished,omitzero"`
	// Error is the first 1,000 characters of the function's error, or empty.
	Error string `json:"error,omitzero"`
}

// State is a job as the server showed it a moment ago.
type State struct {
	// Schedule is the one that the fleet follows.
	Schedule string
	// CatchUp is stored with it.
	CatchUp CatchUp
	// Last is the latest run that was recorded.
	Last Run
	// Unfinished is the run in progress, or the one that comes first: its
	// runner died, or an earlier schedule owed it.
	Unfinished Run
	// Next is the first tick after those. If it is in the past, the job is
	// behind, and CatchUp says whether that tick or a later one runs.
	Next time.Time
}

// Read returns the state of the job at path, whatever its schedule. It writes
// nothing. If the job has never been started, the error matches zkrecipes.ErrNoNode.
func Read(ctx context.Context, conn zkrecipes.Conn, path string) (State, error) {
	if err := args.Check(conn, path); err != nil {
		return State{}, zkconn.Named("read job", path, err)
	}
	s, err := load(ctx, conn, path, nil)
	if err != nil {
		return State{}, zkconn.Named("read job", path, err)
	}
	next := s.schedule.next(later(s.done(), s.Unfinished.Tick))
	return State{Schedule: s.Schedule, CatchUp: s.CatchUp, Last: s.Last, Unfinished: s.Unfinished, Next: next}, nil
}

// stored is the state node.
type stored struct {
	record.Header
	Schedule string  `json:"schedule"`
	CatchUp  CatchUp `json:"catchUp"`
	// Since is when the schedule began. Earlier ticks were not missed.
	Since      time.Time `json:"since"`
	Last       Run       `json:"last,omitzero"`
	Unfinished Run       `json:"unfinished,omitzero"`

	schedule schedule
	found    zkrecipes.Result
}

// load syncs first, or a lagging server could show a tick that has run as due.
func load(ctx context.Context, conn zkrecipes.Conn, dir string, watcher *zkrecipes.Watcher) (stored, error) {
	path := zpath.Join(dir, stateNode)
	results, err := conn.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.DataQuery(path).Watched(watcher))
	if err != nil {
		return stored{}, err
	}
	found := results[1]
	if found.Err != nil {
		return stored{found: found}, found.Err
	}
	s, err := record.Decode[stored](stateHeader, path, found.Data)
	if err != nil {
		return s, err
	}
	s.found = found
	s.schedule, err = parseSchedule(s.Schedule)
	if err != nil {
		return s, zkconn.Because(ErrMismatch, "%q has the schedule %.80q: %v", path, s.Schedule, err)
	}
	if !s.CatchUp.known() || s.Since.IsZero() {
		return s, zkconn.Because(ErrMismatch, "%q is damaged: it needs a known catchUp, and since", path)
	}
	return s, nil
}

// done is the time up to which no tick is owed.
func (s stored) done() time.Time { return later(s.Since, s.Last.Tick) }

// rescheduled returns the state under new rules. They count from the first tick
// that the old ones missed, or from now: nothing before that is owed.
func (s stored) rescheduled(schedule string, catchUp CatchUp, now time.Time) stored {
	since := now
	if missed := s.schedule.next(s.done()); !missed.After(now) {
		since = missed.Add(-time.Millisecond)
	}
	s.Unfinished.Tick = s.due(now, now) // the new schedule may have no tick in its place
	s.Schedule, s.CatchUp, s.Since = schedule, catchUp, since
	return s
}

// due returns the tick that a process which has waited since enrolled runs now, or zero.
func (s stored) due(enrolled, now time.Time) time.Time {
	switch {
	case !s.Unfinished.Tick.IsZero():
		return s.Unfinished.Tick
	case s.CatchUp == None:
		return s.schedule.latest(later(s.done(), later(enrolled, now.Add(-lateness))), now)
	case s.CatchUp == Latest:
		return s.schedule.latest(s.done(), now)
	}
	if tick := s.schedule.next(s.done()); !tick.After(now) {
		return tick
	}
	return time.Time{}
}

// current is due for RunOnce, which also runs a tick from before the job's start.
func (s stored) current(now time.Time) time.Time {
	if tick := s.due(now, now); !tick.IsZero() {
		return tick
	}
	return s.schedule.latest(s.Last.Tick, now)
}
