package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes/group"
)

func (a *app) groupCommand() *cobra.Command {
	manage := func(s spec, call func(*group.Group, context.Context) error) *cobra.Command {
		return a.command(s, func(ctx context.Context, path string, _ []string) error { return call(group.New(a.client, path), ctx) })
	}
	list := a.command(spec{use: "ls PATH", aliases: []string{"list"}, short: "List the members", path: reads},
		a.existing(func(ctx context.Context, path string, _ []string) error {
			members, err := group.New(a.client, path).List(ctx)
			if ignoring(err, group.ErrIncomplete) != nil {
				return err
			}
			return cmp.Or(a.result(viewMembers(members, nil)), err)
		}))
	var most limit
	watch := a.command(spec{use: "watch PATH", short: "Print the members, and again at each change", waits: true},
		func(ctx context.Context, path string, _ []string) error {
			return follow(ctx, a, most, a.print, group.New(a.client, path).Watch(ctx), func(s group.State) update {
				views, _ := viewMembers(s.Members, nil)
				var ids []string
				for _, member := range s.Members {
					ids = append(ids, member.ID)
				}
				if !s.Exists && !s.Stale && s.Err == nil {
					a.notef("%s does not exist; waiting for it", path)
				}
				return update{value: views, text: bracketed(ids), stale: s.Stale, err: s.Err}
			})
		})
	return family("group", "Track which processes are there", a.joinCommand(), list, most.addFlag(watch, 0),
		manage(spec{use: "create PATH", short: "Create an empty group"}, (*group.Group).Create),
		manage(spec{use: "delete PATH", aliases: []string{"rm"}, short: "Delete a group and end its memberships"}, (*group.Group).Delete))
}

func bracketed(names []string) string { return "[" + oneLine(strings.Join(names, ", ")) + "]" }

func (a *app) joinCommand() *cobra.Command {
	var id, data string
	command := a.command(spec{
		use: "join PATH [-- COMMAND...]", short: "Be a member until interrupted, or while a command runs", args: pathAndMaybeCommand, waits: true,
	}, func(ctx context.Context, path string, argv []string) (err error) {
		var job *job
		if len(argv) > 0 {
			job, err = a.newJob(path, argv)
			if err != nil {
				return err
			}
		}
		member, err := group.New(a.client, path).Join(ctx, id, []byte(data))
		if err != nil {
			return err
		}
		defer a.briefly(member.Leave)
		if job != nil {
			return job.run(ctx, plainHold(member.Context()))
		}
		if err := a.result(map[string]string{"id": member.ID()}, oneLine(member.ID())); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-member.Context().Done():
			return codedError{context.Cause(member.Context()), exitLost}
		}
	})
	command.Flags().StringVar(&id, "id", processName(), "the member's name")
	command.Flags().StringVar(&data, "data", "", "the member's data, such as an address")
	return command
}

type memberView struct {
	ID      string    `json:"id"`
	Since   time.Time `json:"since"`
	Session hex       `json:"session"`
	Address string    `json:"address,omitempty"`
	content
}

func viewMembers(members []group.Member, addresses map[int64]string) ([]memberView, string) {
	views, listing := []memberView{}, newTable("ID", "JOINED", "SESSION", "ADDRESS", "DATA")
	for _, m := range members {
		views = append(views, memberView{m.ID, m.Since, hex(m.Session), addresses[m.Session], contentOf(m.Data)})
		listing.add(m.ID, since(m.Since), hex(m.Session).String(), cmp.Or(addresses[m.Session], "-"), cell(m.Data))
	}
	return views, listing.String()
}
