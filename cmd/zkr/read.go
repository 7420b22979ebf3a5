package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
)

type nodeView struct {
	Path string `json:"path"`
	content
	Stat statView `json:"stat"`
}

func (a *app) getCommand() *cobra.Command {
	return a.command(spec{use: "get PATH", short: "Print a node's data", long: "A file or a pipe gets the exact bytes. A terminal gets control characters spelled out.", path: reads},
		func(ctx context.Context, path string, _ []string) error {
			data, stat, err := a.client.Get(ctx, path)
			if err != nil {
				return err
			}
			return a.data(nodeView{path, contentOf(data), viewStat(stat)}, data)
		})
}

type statView struct {
	Created         time.Time `json:"created"`
	Modified        time.Time `json:"modified"`
	Czxid           hex       `json:"czxid"`
	Mzxid           hex       `json:"mzxid"`
	Pzxid           hex       `json:"pzxid"`
	Version         int32     `json:"version"`
	ChildrenVersion int32     `json:"childrenVersion"`
	ACLVersion      int32     `json:"aclVersion"`
	EphemeralOwner  hex       `json:"ephemeralOwner"`
	DataLength      int32     `json:"dataLength"`
	Children        int32     `json:"children"`
}

func viewStat(s zkrecipes.Stat) statView {
	return statView{
		time.UnixMilli(s.Ctime), time.UnixMilli(s.Mtime), hex(s.Czxid), hex(s.Mzxid), hex(s.Pzxid),
		s.Version, s.Cversion, s.Aversion, hex(s.EphemeralOwner), s.DataLength, s.NumChildren,
	}
}

const statFormat = `created          %s
modified         %s
czxid            %v
mzxid            %v
pzxid            %v
version          %d
childrenVersion  %d
aclVersion       %d
ephemeralOwner   %v
dataLength       %d
children         %d`

func (s statView) String() string {
	return fmt.Sprintf(statFormat, s.Created.Format(time.RFC3339), s.Modified.Format(time.RFC3339), s.Czxid, s.Mzxid, s.Pzxid,
		s.Version, s.ChildrenVersion, s.ACLVersion, s.EphemeralOwner, s.DataLength, s.Children)
}

func (a *app) statCommand() *cobra.Command {
	return a.command(spec{use: "stat PATH", short: "Print a node's metadata", path: reads},
		func(ctx context.Context, path string, _ []string) error {
			stat, err := a.stat(ctx, path)
			if err != nil {
				return err
			}
			return a.result(viewStat(stat), viewStat(stat).String())
		})
}

// stat fails for a missing node.
func (a *app) stat(ctx context.Context, path string) (zkrecipes.Stat, error) {
	results, err := a.client.Read(ctx, zkrecipes.StatQuery(path))
	if err != nil {
		return zkrecipes.Stat{}, err
	}
	return results[0].Stat, results[0].Err
}

// existing wraps a command that would take a mistyped path for an empty recipe.
func (a *app) existing(run action) action {
	return func(ctx context.Context, path string, args []string) error {
		results, err := a.client.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.StatQuery(path))
		if err != nil {
			return err
		}
		if err := ignoring(results[1].Err, zkrecipes.ErrNoAuth); err != nil {
			return err
		}
		return run(ctx, path, args)
	}
}

func (a *app) syncCommand() *cobra.Command {
	return a.command(spec{use: "sync", short: "Have the server catch up with its leader", args: cobra.MaximumNArgs(1), path: reads},
		func(ctx context.Context, _ string, _ []string) error { return a.client.Sync(ctx) })
}
