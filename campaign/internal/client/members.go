package main

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/discovery"
	"github.com/zkrecipes/zkrecipes/group"
)

// startGroup keeps one member in the group, and has guests come and go during storms.
func startGroup(p *process) {
	w := p.workload("group", history.Busy)
	members, latest := group.New(w.conn, w.path()), "first"
	resident := open(w, func(ctx context.Context) (*group.Membership, error) {
		return members.Join(ctx, fmt.Sprint(p.index), []byte(latest))
	})
	w.onLeave(func() error { return resident.Leave(context.Background()) })

	var watched atomic.Pointer[group.State]
	watched.Store(&group.State{})
	w.listening.start(func(ctx context.Context) {
		for state := range members.Watch(ctx) {
			watched.Store(&state)
		}
	})
	w.converge(func(ctx context.Context, w workload) {
		if !w.random.oneIn(4) {
			latest = fmt.Sprint(p.serial())
			w.try(ctx, func(ctx context.Context) error { return resident.Update(ctx, []byte(latest)) })
			return
		}
		var guest *group.Membership
		if w.try(ctx, func(ctx context.Context) (err error) {
			guest, err = members.Join(ctx, "", nil)
			return err
		}) == history.OK {
			sleep(ctx, beat)
			w.try(ctx, guest.Leave)
		}
	}, func(ctx context.Context) (bool, error) {
		truth, err := members.List(ctx)
		state := watched.Load()
		return len(truth) == history.Processes && string(truth[p.index].Data) == latest &&
			!state.Stale && reflect.DeepEqual(state.Members, truth), err
	})
}

func startDiscovery(p *process) {
	w := p.workload("discovery", history.Busy)
	registry := discovery.New(w.conn, w.path())
	own := discovery.Instance{Name: "service", ID: fmt.Sprint(p.index), Address: "127.0.0.1", Port: 1}
	registration := open(w, func(ctx context.Context) (*discovery.Registration, error) { return registry.Register(ctx, own) })
	w.onLeave(func() error { return registration.Deregister(context.Background()) })
	service := open(w, func(ctx context.Context) (*discovery.Service, error) { return registry.Open(ctx, own.Name) })
	w.onLeave(service.Close)

	w.converge(func(ctx context.Context, w workload) {
		own.Port = own.Port%60000 + 1
		w.try(ctx, func(ctx context.Context) error { return registration.Update(ctx, own) })
	}, func(ctx context.Context) (bool, error) {
		truth, err := registry.Instances(ctx, own.Name)
		state := service.Get()
		return len(truth) == history.Processes && truth[p.index].Port == own.Port &&
			!state.Stale && reflect.DeepEqual(state.Instances, truth), err
	})
}
