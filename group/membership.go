package group

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// Membership keeps one member in its group until Leave, or until the client is
// closed. It is safe for many goroutines.
type Membership struct {
	id      string
	node    memberNode // only maintain uses it, until that has stopped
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
		node:    memberNode{Group: g, member: zpath.Join(g.path, zpath.Escape(id)), watcher: zkrecipes.NewWatcher()},
		stopped: make(chan struct{}), updated: make(chan struct{}, 1),
	}
	data = bytes.Clone(data)
	if err := m.node.join(ctx, data); err != nil {
		m.node.watcher.Close()
		return nil, errors.Join(zkconn.Named("join", m.node.member, err), m.node.release(ctx))
	}
	m.life, m.end = context.WithCancelCause(context.WithoutCancel(ctx))
	go m.maintain(data)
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
	return zkconn.Named("update member", m.node.member, err)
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
	if err := m.node.release(ctx); err != nil {
		return err
	}
	return m.node.awaitOrphan(ctx)
}

// maintain makes the node hold the member's data after every hint that it may not.
func (m *Membership) maintain(stored []byte) {
	defer close(m.stopped)
	defer m.node.watcher.Close()
	var pacer retry.Pacer
	for failing := false; m.life.Err() == nil; {
		m.node.watcher.Take()
		var r *revision
		var data []byte
		err := m.node.reconcile(m.life, func() []byte {
			r, data = m.pending(stored)
			return data
		})
		if retry.Is(err, retry.Closed) || errors.Is(err, ErrDeleted) {
			m.end(err)
		}
		if m.life.Err() != nil {
			return
		}
		// An update outlasts an outage and a namesake, but not a refusal.
		if r != nil && !retry.Is(err, retry.Interrupted) && !errors.Is(err, ErrTaken) {
			m.settle(r, err)
			if err != nil {
				continue
			}
			stored = data
		}
		pacer.Record(err)
		if err != nil && !failing {
			m.node.conn.Logger().Warn("cannot restore a group member yet", zap.String("path", m.node.member), zap.Error(err))
		}
		failing = err != nil
		select {
		case <-m.node.watcher.Ready():
		case <-m.updated:
		case <-pacer.Due():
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
