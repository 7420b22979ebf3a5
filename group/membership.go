package group

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/mirror"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Membership keeps one member in its group until Leave, or until the client is
// closed. It is safe for many goroutines.
type Membership struct {
	id      string
	seat    seat // the keeper's alone, until it has stopped
	life    context.Context
	end     context.CancelCauseFunc
	stopped chan struct{}
	updated chan struct{}

	mu         sync.Mutex
	revisions  []*revision // unsettled, oldest first
	lastSerial int
}

// revision is the data of one Update.
type revision struct {
	data      []byte
	serial    int
	outcome   chan error
	abandoned bool // its caller no longer waits
}

// Join adds a member, and creates the group if need be. An empty id stands for a
// random one. The context bounds only the joining.
//
// If the id is in use, that may be by a crashed predecessor, so Join waits for
// up to two session timeouts before it gives [ErrTaken].
func (g *Group) Join(ctx context.Context, id string, data []byte) (*Membership, error) {
	if id == "" {
		id = uuid.NewString()
	}
	if err := zpath.Validate(g.path, false); err != nil {
		return nil, zkconn.Named("join", g.path, zkconn.Because(zkrecipes.ErrInvalidPath, "%w", err))
	}
	m := &Membership{
		id:      id,
		seat:    seat{Group: g, member: zpath.Join(g.path, zpath.Escape(id)), watcher: zkrecipes.NewWatcher()},
		stopped: make(chan struct{}), updated: make(chan struct{}, 1),
	}
	data = bytes.Clone(data)
	if err := m.seat.take(ctx, data); err != nil {
		m.seat.watcher.Close()
		return nil, errors.Join(zkconn.Named("join", m.seat.member, err), m.seat.vacate(ctx))
	}
	m.life, m.end = context.WithCancelCause(context.WithoutCancel(ctx))
	go m.keep(data)
	return m, nil
}

// ID returns the member's id.
func (m *Membership) ID() string { return m.id }

// Context ends with the membership. Its cause matches [ErrLeft], [ErrDeleted] or
// zkrecipes.ErrClosed. It outlives sessions, so it does not say whether the
// member is listed right now.
func (m *Membership) Context() context.Context { return m.life }

// Update replaces the member's data, and waits until that or later data is
// stored. If ctx ends first, the update goes on in the background. If it is
// refused, the old data stays.
func (m *Membership) Update(ctx context.Context, data []byte) error {
	r := &revision{data: bytes.Clone(data), outcome: make(chan error, 1)}
	m.mu.Lock()
	m.lastSerial++
	r.serial = m.lastSerial
	m.revisions = append(m.revisions, r)
	m.mu.Unlock()
	select {
	case m.updated <- struct{}{}:
	default:
	}

	var err error
	select {
	case err = <-r.outcome:
	case <-m.life.Done():
		err = context.Cause(m.life)
	case <-ctx.Done():
		err = zkconn.Ended(ctx)
	}
	m.abandon(r)
	return zkconn.Named("update member", m.seat.member, err)
}

// abandon keeps a long outage from piling up data that nobody waits for. The
// newest such data stays, since a later update may yet be refused.
func (m *Membership) abandon(r *revision) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r.abandoned = true
	newest := 0
	for _, other := range m.revisions {
		if other.abandoned {
			newest = other.serial
		}
	}
	m.revisions = slices.DeleteFunc(m.revisions, func(old *revision) bool { return old.abandoned && old.serial < newest })
}

// Leave removes the member for good. If ctx ends first, the removal goes on in
// the background. It is idempotent.
func (m *Membership) Leave(ctx context.Context) error {
	m.end(ErrLeft)
	<-m.stopped
	if err := m.seat.vacate(ctx); err != nil {
		return err
	}
	return m.seat.awaitOrphan(ctx)
}

// keep makes the node match the member's wishes after every hint that it may not.
func (m *Membership) keep(stored []byte) {
	defer close(m.stopped)
	defer m.seat.watcher.Close()
	for pacing, failing := mirror.NewPacing(), false; m.life.Err() == nil; {
		m.seat.watcher.Take()
		var r *revision
		var data []byte
		err := m.seat.reconcile(m.life, func() []byte {
			r, data = m.pending(stored)
			return data
		})
		if mirror.Final(err) || errors.Is(err, ErrDeleted) {
			m.end(err)
		}
		if m.life.Err() != nil {
			return
		}
		// An update outlasts an outage and a namesake, but not a refusal.
		if r != nil && !transient(err) && !errors.Is(err, ErrTaken) {
			if m.settle(r, err); err != nil {
				continue
			}
			stored = data
		}
		var retry <-chan time.Time
		if err == nil || transient(err) {
			pacing.Reset() // a long outage must not delay the return
		}
		if err != nil {
			if retry = time.After(pacing.NextBackOff()); !failing {
				m.seat.conn.Logger().Warn("cannot restore a group member yet", zap.String("path", m.seat.member), zap.Error(err))
			}
		}
		failing = err != nil
		select {
		case <-m.seat.watcher.Ready():
		case <-m.updated:
		case <-retry:
		case <-m.life.Done():
		}
	}
}

// pending returns the latest revision that is unsettled, if any, and the data to store.
func (m *Membership) pending(stored []byte) (*revision, []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.revisions) == 0 {
		return nil, stored
	}
	latest := m.revisions[len(m.revisions)-1]
	return latest, latest.data
}

// settle passes a success on to the revisions that r overtook. A refusal is r's alone.
func (m *Membership) settle(r *revision, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revisions = slices.DeleteFunc(m.revisions, func(other *revision) bool {
		settled := other == r || err == nil && other.serial < r.serial
		if settled {
			other.outcome <- err
		}
		return settled
	})
}
