package main

import (
	"context"
	"fmt"
	"path"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/config"
)

const historyName = "zkrecipes-history-lock-99999999999"

type byteConfig = config.Config[[]byte]

// readOnly keeps a look at the history from adding the present value to it, which may be a bad one.
type readOnly struct{ zkrecipes.Conn }

func (readOnly) Write(context.Context, zkrecipes.Txn) (zkrecipes.Commit, error) {
	return zkrecipes.Commit{}, zkrecipes.ErrNoAuth
}

func (a *app) hasHistory(ctx context.Context, node string) (bool, error) {
	results, err := a.client.Read(ctx, zkrecipes.SyncQuery(), zkrecipes.StatQuery(path.Join(node, historyName)))
	return err == nil && results[1].Err == nil, err
}

// recordValue adds the present value to the history, as opening the config does.
func (a *app) recordValue(ctx context.Context, node string) error {
	return withConfig(ctx, a.client, node, func(*byteConfig) error { return nil }, config.WithHistory[[]byte]())
}

func (a *app) withHistory(ctx context.Context, conn zkrecipes.Conn, node string, use func(*byteConfig) error) error {
	has, err := a.hasHistory(ctx, node)
	if err != nil {
		return err
	}
	if !has {
		return codedError{fmt.Errorf(`%s has no history; "zkr config set --history" starts one`, node), exitNoNode}
	}
	return withConfig(ctx, conn, node, use, config.WithHistory[[]byte]())
}

func (a *app) historyCommand() *cobra.Command {
	type view struct {
		ID      int64     `json:"id,string"`
		Time    time.Time `json:"time"`
		Present bool      `json:"present"`
		content
	}
	return a.command(spec{use: "history PATH", short: "List the recorded values, newest first", path: reads},
		func(ctx context.Context, node string, _ []string) error {
			return a.withHistory(ctx, readOnly{a.client}, node, func(c *byteConfig) error {
				revisions, err := c.History(ctx)
				if err != nil {
					return err
				}
				views, listing := []view{}, newTable("REVISION", "STATE", "RECORDED", "VALUE")
				for _, r := range revisions {
					row, state := view{r.ID, r.Time, r.ID == c.Get().Stat.Mzxid, contentOf(r.Value)}, "earlier"
					if row.Present {
						state = "present"
					}
					views = append(views, row)
					listing.add(fmt.Sprint(r.ID), state, since(r.Time), cell(r.Value))
				}
				return a.result(views, listing.String())
			})
		})
}

func (a *app) rollbackCommand() *cobra.Command {
	return a.command(spec{use: "rollback PATH REVISION", short: "Store a value from the history again", args: cobra.ExactArgs(2)},
		func(ctx context.Context, node string, args []string) error {
			id, err := parseInteger(args[0])
			if err != nil {
				return err
			}
			if err := a.withHistory(ctx, a.client, node, func(c *byteConfig) error { return c.Rollback(ctx, id) }); err != nil {
				return err
			}
			return a.recordValue(ctx, node)
		})
}
