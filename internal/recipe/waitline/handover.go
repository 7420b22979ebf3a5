package waitline

import (
	"slices"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes"
)

// A waiter that wakes has to list, only to learn whether its predecessor held or
// gave up. One who knows can save it that round trip with a signal: a node that
// is created and deleted in one transaction, and so exists only as an event.
//
// A signal says that nothing is in the waiter's way. That stays true, as nobody
// joins ahead. It is evidence for a grant if the waiter's own node stood at the
// time: events arrive in order, so a watch on that node would have fired first.
// The same watch keeps the name from coming back. Numbers repeat only in a new
// directory, and the old one cannot go before the waiter's node does.

// releasedSignal is sent by an exclusive holder, with its delete.
func releasedSignal(holder string) string { return holder + "-released" }

// admittedSignal is sent to a semaphore's waiter by one ahead, who saw it within the limit.
func admittedSignal(waiter string) string { return waiter + "-admitted" }

// signalPast returns the name of the signal that lets us past the blocker, or "" if none is of use.
func (w *waiter) signalPast(line listing, blocker *Entry) string {
	switch {
	case w.line.isSemaphore():
		// The first of a run sends the signals, and they reach no further than the limit.
		if !line.endsRun(blocker, line.limitOf(w.line.Marker)) {
			return admittedSignal(w.name)
		}
	case line.endsRun(blocker, busyLine):
		// Where sessions join in batches, ours is about to as well.
	case w.successorIsLocal():
		// It needs a listing in any case, and ours makes its hand-over free.
	case blocker.Marker.exclusive() && strings.HasPrefix(blocker.name, namePrefix+curatorPadding):
		return releasedSignal(blocker.name)
	}
	return ""
}

func (w *waiter) successorIsLocal() bool {
	line := w.shared.newest()
	place, present := line.find(w.node, w.sequence)
	next := successor(line.entries, place)
	return present && next != nil && next.local != nil
}

// signalled reports whether the signal came while our own node stood.
func (w *waiter) signalled(signal *zkrecipes.Watcher) bool {
	events, _ := signal.Take()
	created := slices.ContainsFunc(events, func(e zkrecipes.Event) bool { return e.Type == zkrecipes.NodeCreated })
	// One who has joined behind us since the watches were set needs our listing.
	needsListing := !w.line.isSemaphore() && w.successorIsLocal()
	return created && !needsListing && w.own.stands()
}

// ownWatch is a waiter's watch on its own node. It is never closed: the node's
// deletion uses it up, which saves the request that would remove it.
type ownWatch struct {
	watcher *zkrecipes.Watcher // nil until first needed
	set     bool
}

// stands reports whether the watch has neither fired nor ended with its connection.
func (o *ownWatch) stands() bool {
	if o.set {
		events, reset := o.watcher.Take()
		o.set = len(events) == 0 && !reset
	}
	return o.set
}

func (o *ownWatch) query(path string) zkrecipes.Query {
	if o.watcher == nil {
		o.watcher = zkrecipes.NewWatcher()
	}
	return zkrecipes.DataQuery(path).Watched(o.watcher)
}

// confirm takes the query's result.
func (o *ownWatch) confirm(node *zkrecipes.OwnedNode, found zkrecipes.Result) error {
	if err := checkOwn(node, found); err != nil {
		return err
	}
	o.set = true
	return nil
}

func (o *ownWatch) ready() <-chan struct{} {
	if o.watcher == nil {
		return nil
	}
	return o.watcher.Ready()
}

// briefHold is too short for a newcomer to have joined and set its watches.
const briefHold = time.Millisecond

// announceRelease arranges the signal, unless nobody is likely to wait for it.
func (w *waiter) announceRelease(hold *Hold, next *Entry) {
	if next != nil && next.local != nil {
		return
	}
	w.node.AnnounceRelease(releasedSignal(w.name))
	if next == nil && !w.waitedRemotely {
		hold.silentUntil = time.Now().Add(briefHold)
	}
}
