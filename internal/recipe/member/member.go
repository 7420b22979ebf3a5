// Package member keeps an ephemeral node with a fixed name in its directory,
// across sessions. It is the member of a group, and the instance of a service.
package member

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/recipe/retry"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// The errors that package group documents.
var (
	ErrTaken   = zkconn.NewError("another member has this id", zkconn.State)
	ErrLeft    = zkconn.NewError("the member has left", zkconn.State)
	ErrDeleted = zkconn.NewError("the group was deleted", zkconn.State)
)

// Config says where a member belongs.
type Config struct {
	Conn  zkrecipes.Conn
	Group string
	// Permanent creates the group again when it is deleted.
	Permanent bool
	// Merger is nil if every edit of the node is to be undone.
	Merger Merger
}

// Merger keeps some of what others write to a member's node. Its calls never overlap.
type Merger interface {
	// Edited is told of each write by someone else.
	Edited(before, after []byte)
	// Merge returns what to store for the member's own data.
	Merge(own []byte) []byte
}

// Member is safe for many goroutines.
type Member struct {
	node    node // only maintain changes it, until that has stopped
	life    context.Context
	end     context.CancelCauseFunc
	stopped chan struct{}
	updated chan struct{}

	mu         sync.Mutex
	updates    []*update // unsettled, oldest first
	lastSerial int
}

// update is the data of one Update.
type update struct {
	data      []byte
	serial    int
	outcome   chan error
	abandoned bool // its caller no longer waits
}

// Join adds a member to a group whose path is valid. The context bounds only the joining.
func Join(ctx context.Context, config Config, id string, data []byte) (*Member, error) {
	if id == zpath.KeepName || id == zpath.TurnsName {
		return nil, zkconn.Named("join", config.Group, zkconn.Because(zkconn.ErrInvalidArgument, "the id %q is reserved, and would never be listed", id))
	}
	m := &Member{
		node:    node{Config: config, path: zpath.Join(config.Group, zpath.Escape(id)), watcher: zkrecipes.NewWatcher()},
		stopped: make(chan struct{}), updated: make(chan struct{}, 1),
	}
	data = bytes.Clone(data)
	if err := m.node.join(ctx, data); err != nil {
		m.node.watcher.Close()
		return nil, errors.Join(zkconn.Named("join", m.node.path, err), m.node.release(ctx))
	}
	m.life, m.end = context.WithCancelCause(context.WithoutCancel(ctx))
	go m.maintain(data)
	return m, nil
}

// Listed reports whether the member's node is known to stand.
func (m *Member) Listed() bool {
	seen := m.node.sighting.Load()
	return seen != nil && m.life.Err() == nil && seen.connection.Err() == nil && !seen.node.Vacated()
}

// Context ends with the membership.
func (m *Member) Context() context.Context { return m.life }

// Wake has the member look at its node and ask its Merger again.
func (m *Member) Wake() {
	select {
	case m.updated <- struct{}{}:
	default:
	}
}

// Update waits until this or later data is stored, or this is refused.
func (m *Member) Update(ctx context.Context, data []byte) error {
	r := &update{data: bytes.Clone(data), outcome: make(chan error, 1)}
	m.mu.Lock()
	m.lastSerial++
	r.serial = m.lastSerial
	m.updates = append(m.updates, r)
	m.mu.Unlock()
	m.Wake()

	var err error
	select {
	case err = <-r.outcome:
	case <-m.life.Done():
		err = context.Cause(m.life)
	case <-ctx.Done():
		err = zkconn.Ended(ctx)
	}
	m.abandon(r)
	return zkconn.Named("update member", m.node.path, err)
}

// abandon keeps a long outage from piling up data that nobody waits for. The
// newest such data stays, since a later update may yet be refused.
func (m *Member) abandon(r *update) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r.abandoned = true
	newest := 0
	for _, other := range m.updates {
		if other.abandoned {
			newest = other.serial
		}
	}
	m.updates = slices.DeleteFunc(m.updates, func(old *update) bool { return old.abandoned && old.serial < newest })
}

// Leave removes the member for good.
func (m *Member) Leave(ctx context.Context) error {
	m.end(ErrLeft)
	<-m.stopped
	if err := m.node.release(ctx); err != nil {
		return err
	}
	return m.node.awaitOrphan(ctx)
}

// maintain makes the node hold the member's data after every hint that it may not.
func (m *Member) maintain(stored []byte) {
	defer close(m.stopped)
	defer m.node.watcher.Close()
	var pacer retry.Pacer
	for failing := false; m.life.Err() == nil; {
		m.node.watcher.Take()
		var r *update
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
			m.node.Conn.Logger().Warn("cannot restore a group member yet", zap.String("path", m.node.path), zap.Error(err))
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

// pending returns the latest update that is unsettled, if any, and the data to store.
func (m *Member) pending(stored []byte) (*update, []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.updates) == 0 {
		return nil, stored
	}
	latest := m.updates[len(m.updates)-1]
	return latest, latest.data
}

// settle passes a success on to the updates that r overtook. A refusal is r's alone.
func (m *Member) settle(r *update, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.updates = slices.DeleteFunc(m.updates, func(other *update) bool {
		settled := other == r || err == nil && other.serial < r.serial
		if settled {
			other.outcome <- err
		}
		return settled
	})
}
