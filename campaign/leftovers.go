package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// lasting is how many nodes may stay for a recipe, its own path included.
// For the others it is none.
var lasting = map[string]int{
	"id-blocks": 1, "id-versioned": 1, "id-sequential": 1,
	"id-snowflake": 2 + 1024, // a mark for each slot that was ever held
	"mixed-lock":   1, "mixed-rwlock": 1,
	"twophase": 5 + history.Processes, // its four directories, and an inbox each
	"group":    1, "discovery": 2,
	"partition": 7, "cron": 2,
	"queue":  8 + 3*4 + 2,             // a log for each of three priorities, and the delayed items' directory
	"pubsub": history.Retained + 2500, // whole segments go, of about a thousand messages
}

// awaitNoLeftovers allows time for clean-up in the background. Receipts last as long as their sessions.
func awaitNoLeftovers(ctx context.Context, servers []string, sessionsOpen bool) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	conn, err := realzk.DialStock(ctx, strings.Join(servers, ","))
	if err != nil {
		return err
	}
	defer conn.Close()
	for {
		err := errors.Join(leftoverWatches(ctx, servers), leftoverNodes(conn, sessionsOpen))
		if err == nil {
			return nil
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("left behind: %w", err)
		}
	}
}

func leftoverWatches(ctx context.Context, servers []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	for i, server := range servers {
		count, err := realzk.Figure(ctx, server, "zk_watch_count")
		if err != nil {
			return err
		}
		if count > 0 {
			paths, _ := realzk.FourLetterWord(ctx, server, "wchp")
			return fmt.Errorf("%d watches on server %d:\n%s", count, i, paths)
		}
	}
	return nil
}

func leftoverNodes(conn *zk.Conn, sessionsOpen bool) error {
	var failures []error
	byRecipe := map[string][]string{}
	for pending := []string{"/"}; len(pending) > 0; pending = pending[1:] {
		node := pending[0]
		names, stat, err := conn.Children(node)
		if err != nil {
			return err
		}
		for _, name := range names {
			pending = append(pending, path.Join(node, name))
		}
		if stat.EphemeralOwner != 0 && (!sessionsOpen || path.Dir(node) != "/zookeeper") {
			failures = append(failures, fmt.Errorf("the ephemeral node %s", node))
		}
		if below, ok := strings.CutPrefix(node, "/recipes/"); ok {
			recipe, _, _ := strings.Cut(below, "/")
			byRecipe[recipe] = append(byRecipe[recipe], node)
		} else if path.Dir(node) == "/" && !slices.Contains([]string{"/", "/recipes", "/own", "/zookeeper"}, node) {
			failures = append(failures, fmt.Errorf("the stray node %s", node))
		}
	}
	for recipe, nodes := range byRecipe {
		if len(nodes) > lasting[recipe] {
			failures = append(failures, fmt.Errorf("%d nodes of %s, such as %v", len(nodes), recipe, nodes[max(0, len(nodes)-8):]))
		}
	}
	return errors.Join(failures...)
}
