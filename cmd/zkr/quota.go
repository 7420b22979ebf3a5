package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/subtree"
)

// A quota is two ordinary nodes, which the server reads and keeps up.
const (
	quotaRoot  = "/zookeeper/quota"
	limitsNode = "/zookeeper_limits"
	usageNode  = "/zookeeper_stats"
	unlimited  = -1
)

// amounts is the content of either node.
type amounts struct{ count, bytes, hardCount, hardBytes int64 }

var amountPattern = regexp.MustCompile(`(\w+)=(-?\d+)`)

func parseAmounts(data []byte) amounts {
	q := amounts{unlimited, unlimited, unlimited, unlimited}
	fields := map[string]*int64{"count": &q.count, "bytes": &q.bytes, "countHardLimit": &q.hardCount, "byteHardLimit": &q.hardBytes}
	for _, match := range amountPattern.FindAllStringSubmatch(string(data), -1) {
		if field, known := fields[match[1]]; known {
			*field, _ = strconv.ParseInt(match[2], 10, 64)
		}
	}
	return q
}

// encode writes a stray "=", as zkCli does: it hides the hard limits from servers before 3.7.
func (q amounts) encode() []byte {
	return fmt.Appendf(nil, "count=%d,bytes=%d=;byteHardLimit=%d;countHardLimit=%d", q.count, q.bytes, q.hardBytes, q.hardCount)
}

func (a *app) quotaCommand() *cobra.Command {
	return family("quota", "Limit the nodes and bytes below a path, on real ZooKeeper",
		a.command(spec{use: "ls [PATH]", aliases: []string{"get"}, short: "Show the quotas that concern a path, and their use", args: cobra.MaximumNArgs(1), path: reads}, a.listQuotas),
		a.quotaSetCommand(),
		a.command(spec{use: "delete PATH", aliases: []string{"rm"}, short: "Remove a quota"},
			func(ctx context.Context, path string, _ []string) error { return a.deleteQuota(ctx, path) }))
}

// quotasAround returns the paths at, above and below target that have a quota.
func (a *app) quotasAround(ctx context.Context, target string) (paths []string, err error) {
	err = a.walk(ctx, quotaRoot, subtree.WalkOptions{}, func(node subtree.Node) error {
		limited, isLimit := strings.CutSuffix(strings.TrimPrefix(node.Path, quotaRoot), limitsNode)
		if isLimit && (subtree.Within(limited, target) || subtree.Within(target, limited)) {
			paths = append(paths, limited)
		}
		return nil
	})
	if errors.Is(err, zkrecipes.ErrNoNode) {
		return nil, usagef("quotas are out of reach under a chroot; connect without it")
	}
	return paths, err
}

func (a *app) readAmounts(ctx context.Context, path, node string) (amounts, error) {
	data, _, err := a.client.Get(ctx, quotaRoot+path+node)
	return parseAmounts(data), err
}

func (a *app) listQuotas(ctx context.Context, target string, _ []string) error {
	type gauge struct {
		Used int64 `json:"used"`
		Soft int64 `json:"soft"`
		Hard int64 `json:"hard"`
	}
	type quota struct {
		Path  string `json:"path"`
		Nodes gauge  `json:"nodes"`
		Bytes gauge  `json:"bytes"`
	}
	paths, err := a.quotasAround(ctx, target)
	if err == nil && len(paths) == 0 {
		_, err = a.stat(ctx, target)
	}
	if err != nil {
		return err
	}
	quotas, listing := []quota{}, newTable("PATH", "NODES", "SOFT", "HARD", "BYTES", "SOFT", "HARD")
	for _, path := range paths {
		limits, err := a.readAmounts(ctx, path, limitsNode)
		if err != nil {
			return err
		}
		used, err := a.readAmounts(ctx, path, usageNode)
		if err != nil {
			return err
		}
		quotas = append(quotas, quota{path, gauge{used.count, limits.count, limits.hardCount}, gauge{used.bytes, limits.bytes, limits.hardBytes}})
		row := []string{path}
		for _, n := range []int64{used.count, limits.count, limits.hardCount, used.bytes, limits.bytes, limits.hardBytes} {
			row = append(row, strings.Replace(strconv.FormatInt(n, 10), "-1", "-", 1))
		}
		listing.add(row...)
	}
	return a.result(quotas, listing.String())
}

func (a *app) quotaSetCommand() *cobra.Command {
	var nodes, bytes int64
	var hard bool
	command := a.command(spec{
		use: "set PATH", short: "Set or replace a quota",
		long: "The server only logs an excess, unless the quota is hard and it runs with enforceQuota=true.",
	}, func(ctx context.Context, path string, _ []string) error {
		if nodes < unlimited || bytes < unlimited {
			return usagef("a limit is negative")
		}
		if hard {
			return a.setQuota(ctx, path, amounts{unlimited, unlimited, nodes, bytes})
		}
		return a.setQuota(ctx, path, amounts{nodes, bytes, unlimited, unlimited})
	})
	command.Flags().Int64Var(&nodes, "nodes", unlimited, "the most nodes, with the path's own")
	command.Flags().Int64Var(&bytes, "bytes", unlimited, "the most bytes of data")
	command.Flags().BoolVar(&hard, "hard", false, "refuse writes past the limits")
	command.MarkFlagsOneRequired("nodes", "bytes")
	return command
}

func (a *app) setQuota(ctx context.Context, path string, limits amounts) error {
	if path == "/" || subtree.Within(path, "/zookeeper") {
		return usagef("%s cannot have a quota", path)
	}
	others, err := a.quotasAround(ctx, path)
	if err != nil {
		return err
	}
	if len(others) > 0 && others[0] != path {
		return codedError{fmt.Errorf("%s has a quota, and quotas cannot nest", others[0]), exitConflict}
	} else if len(others) > 0 {
		_, err := a.client.Set(ctx, quotaRoot+path+limitsNode, limits.encode(), zkrecipes.AnyVersion)
		return err
	}
	if _, err := a.stat(ctx, path); err != nil {
		return err
	}
	if _, err := a.client.Transact(ctx,
		zkrecipes.CreateOp(quotaRoot+path+limitsNode, limits.encode(), zkrecipes.WithParents()),
		zkrecipes.CreateOp(quotaRoot+path+usageNode, []byte("count=0,bytes=0"))); err != nil {
		return err
	}
	// A server that keeps quotas has counted at least the path itself by now.
	used, err := a.readAmounts(ctx, path, usageNode)
	if err == nil && used.count == 0 {
		return errors.Join(errors.New("this server keeps no quotas; they need real ZooKeeper"), a.deleteQuota(ctx, path))
	}
	return err
}

func (a *app) deleteQuota(ctx context.Context, limited string) error {
	dir := path.Join(quotaRoot, limited)
	_, err := a.client.Transact(ctx, zkrecipes.DeleteOp(dir+limitsNode, zkrecipes.AnyVersion), zkrecipes.DeleteOp(dir+usageNode, zkrecipes.AnyVersion))
	if errors.Is(err, zkrecipes.ErrNoNode) {
		return codedError{fmt.Errorf("%s has no quota", limited), exitNoNode}
	}
	for ; err == nil && dir != quotaRoot; dir = path.Dir(dir) {
		err = a.client.Delete(ctx, dir, zkrecipes.AnyVersion)
	}
	return ignoring(err, zkrecipes.ErrNotEmpty)
}
