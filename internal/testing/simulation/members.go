package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/group"
)

// presence is a membership of a group, or the registration of an instance.
type presence struct {
	update func(ctx context.Context, data string) error
	leave  func(ctx context.Context) error
}

// memberView is what a watcher shows: each member's data by its id.
type memberView struct {
	members map[string]string
	stale   bool
}

const (
	residentID = "resident"
	drained    = "drained"
)

// membersWorkload has members that come, change and go, and a resident on a sound
// link, who must be listed at all times. dir is where their nodes are.
type membersWorkload struct {
	*fixture
	dir   string
	join  func(ctx context.Context, a *actor, id, data string) (presence, error)
	watch func(ctx context.Context, a *actor, show func(memberView))

	residentData string
	purged       bool
}

func (m *membersWorkload) start() script {
	resident, err := m.join(m.life, m.faultFreeActor(), residentID, "")
	m.must(err)
	present := make([]*presence, 3)
	ids := make([]string, len(present))
	views := make([]atomic.Pointer[memberView], len(present))
	actors := m.newActors(len(present))
	for i, a := range actors {
		views[i].Store(&memberView{stale: true})
		m.spawn(&m.services, func() {
			for m.life.Err() == nil {
				m.watch(m.life, a, func(r memberView) { views[i].Store(&r) })
				sleep(m.life, thinkTime)
			}
		})
		m.loop(a, func(ctx context.Context) {
			m.checkStale(a, views[i].Load().stale)
			switch {
			case present[i] == nil:
				ids[i] = "member" + strings.TrimPrefix(m.newID(), "#")
				if joined, err := m.join(ctx, a, ids[i], m.newID()); err == nil {
					present[i] = &joined
					m.did("join")
				}
			case a.oneIn(4):
				_ = present[i].leave(ctx) // which goes on in the background if it fails
				present[i] = nil
			case a.oneIn(2):
				_ = present[i].update(ctx, m.newID())
			}
		})
	}
	settle := func(ctx context.Context) {
		want := map[string]string{residentID: m.residentData}
		for i, p := range present {
			if p != nil {
				want[ids[i]] = m.newID()
				m.eventually(ctx, "update", func() error { return p.update(ctx, want[ids[i]]) })
			}
		}
		for i := range views {
			m.eventually(ctx, "list the members", func() error { return same(fmt.Sprint(*views[i].Load()), fmt.Sprint(memberView{members: want})) })
		}
		m.checkResident()
		for _, p := range append(present, &resident) {
			if p != nil {
				m.eventually(ctx, "leave", func() error { return p.leave(ctx) })
			}
		}
	}
	m.scheduler.scatter(m.random, dwellTime, m.checkResident)
	return script{edits: []func(){m.disturbMember, m.disturbMember, m.disturbMember}, settle: settle}
}

func (m *membersWorkload) checkResident() {
	if _, listed := m.operator.get(m.dir + "/" + residentID); !listed && !m.purged {
		m.fail(Intact, "a live member is not listed at %v", m.now())
	}
}

func (m *membersWorkload) disturbMember() {
	nodes := m.operator.ephemerals(m.dir)
	if len(nodes) == 0 {
		return
	}
	switch victim := pick(m.random, nodes...); {
	case strings.HasSuffix(victim.path, residentID):
	case m.random.oneIn(2):
		m.operator.remove(victim.path)
	default:
		m.operator.put(victim.path, "typed by hand")
	}
}

func groupWorkload(s *fixture) script {
	m := &membersWorkload{fixture: s, dir: s.path}
	m.join = func(ctx context.Context, a *actor, id, data string) (presence, error) {
		member, err := group.New(a, s.path, group.Permanent()).Join(ctx, id, []byte(data))
		update := func(ctx context.Context, data string) error { return member.Update(ctx, []byte(data)) }
		return presence{update, member.Leave}, err
	}
	m.watch = func(ctx context.Context, a *actor, show func(memberView)) {
		for state := range group.New(a, s.path).Watch(ctx) {
			r := memberView{map[string]string{}, state.Stale}
			for _, member := range state.Members {
				r.members[member.ID] = string(member.Data)
			}
			show(r)
		}
	}
	script := m.start()
	script.edits = append(script.edits, func() {
		if s.random.oneIn(3) {
			m.purged = true
			s.purge()
		}
	})
	return script
}

func discoveryWorkload(s *fixture) script {
	const service = "api"
	m := &membersWorkload{fixture: s, dir: s.path + "/" + service}
	m.join = func(ctx context.Context, a *actor, id, data string) (presence, error) {
		instance := func(data string) discovery.Instance {
			return discovery.Instance{Name: service, ID: id, Address: "127.0.0.1", Port: 80, Metadata: map[string]string{"data": data}}
		}
		registration, err := discovery.New(a, s.path).Register(ctx, instance(data))
		update := func(ctx context.Context, data string) error { return registration.Update(ctx, instance(data)) }
		return presence{update, registration.Deregister}, err
	}
	m.watch = func(ctx context.Context, a *actor, show func(memberView)) {
		instances, err := discovery.New(a, s.path).Open(ctx, service)
		if err != nil {
			return
		}
		defer instances.Close()
		for state := range instances.Watch(ctx) {
			r := memberView{map[string]string{}, state.Stale}
			for _, instance := range state.Instances {
				r.members[instance.ID] = instance.Metadata["data"]
				if instance.Disabled {
					r.members[instance.ID] = drained
				}
			}
			show(r)
		}
	}
	script := m.start()
	script.edits = append(script.edits, func() {
		record, listed := s.operator.get(m.dir + "/" + residentID)
		var fields map[string]any
		if !listed || json.Unmarshal([]byte(record.data), &fields) != nil {
			return
		}
		fields["enabled"] = false
		edited, err := json.Marshal(fields)
		s.must(err)
		s.operator.put(record.path, string(edited))
		m.residentData = drained
	})
	return script
}
