package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/ensemble"
	"github.com/zkrecipes/zkrecipes/group"
	"github.com/zkrecipes/zkrecipes/lock"
	"github.com/zkrecipes/zkrecipes/pubsub"
	"github.com/zkrecipes/zkrecipes/queue"
	"github.com/zkrecipes/zkrecipes/subtree"
)

const widestCell = 60

// inspection is one reading of a tree.
type inspection struct {
	client    *zkrecipes.Client
	addresses func() map[int64]string // of sessions, where the servers tell
}

func newInspection(ctx context.Context, a *app) *inspection {
	return &inspection{client: a.client, addresses: sync.OnceValue(func() map[int64]string {
		options, _ := a.server.withoutSession()
		options.Timeout = time.Second // a silent server must not hold up the answer
		addresses, _ := ensemble.Clients(ctx, a.server.servers, options)
		return addresses
	})}
}

func describeAs[V any](h heading, view V, summary, details string) *finding {
	return &finding{view, oneLine(h.Path) + ": " + summary + "\n" + details}
}

type contenderView struct {
	State     string    `json:"state"`
	Mode      string    `json:"mode"`
	Since     time.Time `json:"since"`
	HeldSince time.Time `json:"heldSince,omitzero"`
	Session   hex       `json:"session"`
	Address   string    `json:"address,omitempty"`
	Node      string    `json:"node"`
	Asked     bool      `json:"askedToLetGo,omitempty"`
	content
}

func (in *inspection) line(ctx context.Context, dir subtree.Node) (*finding, error) {
	contenders, err := lock.New(in.client, dir.Path).Contenders(ctx)
	if len(contenders) == 0 {
		return nil, err
	}
	var holders []string
	for _, c := range contenders {
		if c.Holds {
			holders = append(holders, path.Join(dir.Path, c.Node))
		}
	}
	stats, err := in.client.Read(ctx, queries(append(holders, dir.Path), zkrecipes.StatQuery)...)
	if err != nil {
		return nil, err
	}
	view := struct {
		heading
		Contenders []contenderView `json:"contenders"`
		Limit      int             `json:"limit,omitempty"`
	}{heading: heading{dir.Path, "line"}, Limit: numberIn(dir.Children, limitName)}
	listing := newTable("STATE", "MODE", "HELD", "JOINED", "NODE", "SESSION", "ADDRESS", "ID")
	for _, c := range contenders {
		row := contenderView{State: "waits", Mode: "exclusive", Since: c.Since, Session: hex(c.Session), Address: in.addresses()[c.Session], Node: c.Node, Asked: c.Revoked, content: contentOf(c.Data)}
		held := "-"
		if c.Holds {
			own := stats[slices.Index(holders, path.Join(dir.Path, c.Node))].Stat
			row.State, row.HeldSince = "holds", grantTime(c, own, stats[len(holders)].Stat)
			held = age(row.HeldSince)
		}
		if c.Holds && row.HeldSince.IsZero() {
			held = "up to " + age(c.Since)
		}
		if c.Shared {
			row.Mode = "shared"
		} else if c.Permits > 0 {
			row.Mode = fmt.Sprint("1 of ", cmp.Or(view.Limit, c.Permits))
		}
		view.Contenders = append(view.Contenders, row)
		listing.add(row.State, row.Mode, held, since(c.Since), c.Node, row.Session.String(), cmp.Or(row.Address, "-"), holderID(c))
	}
	summary := fmt.Sprintf("%d holding, %d waiting", len(holders), len(contenders)-len(holders))
	if view.Limit > 0 {
		summary += fmt.Sprint(", limit set to ", view.Limit)
	}
	return describeAs(view.heading, view, summary, listing.String()), nil
}

// grantTime is zero where it cannot be known: the server keeps no time for the
// deletion that let a holder in.
func grantTime(c lock.Contender, holder, dir zkrecipes.Stat) time.Time {
	switch {
	case holder.Version > 0 && !c.Revoked: // see markGrant
		return time.UnixMilli(holder.Mtime)
	case holder.Czxid != 0 && (dir.Pzxid == holder.Czxid || dir.Cversion == dir.NumChildren): // nobody has left since it joined
		return time.UnixMilli(holder.Ctime)
	}
	return time.Time{}
}

func (*inspection) incomplete(_ context.Context, dir subtree.Node) (*finding, error) {
	view := heading{dir.Path, "incomplete"}
	return describeAs(view, view, "an import has not finished: nodes may be missing, and ids may repeat", ""), nil
}

func (in *inspection) queue(ctx context.Context, dir subtree.Node) (*finding, error) {
	stats, isQueue, err := queue.Inspect(ctx, in.client, dir.Path)
	if !isQueue {
		return nil, err
	}
	view := struct {
		heading
		Items       int `json:"items"`
		DeadLetters int `json:"deadLetters"`
	}{heading{dir.Path, "queue"}, stats.Items, stats.DeadLetters}
	return describeAs(view.heading, view, fmt.Sprintf("queue: %d items, %d dead letters", stats.Items, stats.DeadLetters), ""), err
}

func (in *inspection) topic(ctx context.Context, dir subtree.Node) (*finding, error) {
	stats, isTopic, err := pubsub.Inspect(ctx, in.client, dir.Path)
	if !isTopic || err != nil {
		return nil, err
	}
	subscribers, err := in.client.Children(ctx, path.Join(dir.Path, "subscribers"))
	view := struct {
		heading
		Messages    int           `json:"messages"`
		Oldest      pubsub.Offset `json:"oldest"`
		End         pubsub.Offset `json:"end"`
		Subscribers []string      `json:"subscribers,omitempty"`
	}{heading{dir.Path, "topic"}, stats.Messages, stats.Oldest, stats.End, subscribers}
	summary := fmt.Sprintf("topic: %d messages, from offset %d to before %d", stats.Messages, stats.Oldest, stats.End)
	if len(subscribers) > 0 {
		summary += "; named subscribers " + bracketed(subscribers)
	}
	return describeAs(view.heading, view, summary, ""), ignoring(err, zkrecipes.ErrNoNode)
}

type transactionView struct {
	ID       string            `json:"id"`
	Since    time.Time         `json:"since"`
	Decision string            `json:"decision,omitempty"`
	Votes    map[string]string `json:"votes"`
}

func (in *inspection) transactions(ctx context.Context, dir subtree.Node) (*finding, error) {
	if !hasChild("participants")(dir, false) {
		return nil, nil
	}
	view := struct {
		heading
		Open []transactionView `json:"transactions"`
	}{heading{dir.Path, "twophase"}, []transactionView{}}
	for node, err := range subtree.Walk(ctx, in.client, path.Join(dir.Path, "transactions"), subtree.WalkOptions{Data: true, Prune: toDepth(2)}) {
		name := path.Base(node.Path)
		switch voter, isVote := strings.CutPrefix(name, "vote-"); {
		case err != nil:
			return nil, err
		case node.Depth == 1:
			view.Open = append(view.Open, transactionView{ID: name, Since: time.UnixMilli(node.Stat.Ctime), Votes: map[string]string{}})
		case node.Depth == 2 && isVote:
			view.Open[len(view.Open)-1].Votes[voter] = cmp.Or(string(node.Data), "not begun")
		case node.Depth == 2 && name == "decision":
			view.Open[len(view.Open)-1].Decision = string(node.Data)
		}
	}
	listing := newTable("ID", "BEGAN", "DECISION", "YET TO FINISH")
	for _, t := range view.Open {
		var votes []string
		for _, voter := range slices.Sorted(maps.Keys(t.Votes)) {
			votes = append(votes, voter+": "+t.Votes[voter])
		}
		listing.add(t.ID, since(t.Since), cell([]byte(cmp.Or(t.Decision, "-"))), strings.Join(votes, ", "))
	}
	return describeAs(view.heading, view, fmt.Sprintf("two-phase commit: %d open transactions", len(view.Open)), listing.String()), nil
}

var barrierMember = regexp.MustCompile(`^member-\d+-`)

// members covers groups, services and double barriers: any ephemeral children.
func (in *inspection) members(ctx context.Context, dir subtree.Node) (*finding, error) {
	members, err := group.New(in.client, dir.Path).List(ctx)
	members = slices.DeleteFunc(members, func(m group.Member) bool { return m.Session == 0 })
	if len(members) == 0 {
		return nil, err
	}
	summary := "%d members"
	var instance struct{ Name, ID, Address string }
	if barrierMember.MatchString(members[0].ID) {
		summary = "double barrier: %d members"
	} else if json.Unmarshal(members[0].Data, &instance) == nil && instance.Name != "" && instance.ID == members[0].ID {
		summary = "service: %d instances"
	}
	views, listing := viewMembers(members, in.addresses())
	view := struct {
		heading
		Members []memberView `json:"members"`
	}{heading{dir.Path, "members"}, views}
	return describeAs(view.heading, view, fmt.Sprintf(summary, len(members)), listing), err
}

func mayBeNumber(node subtree.Node, _ bool) bool {
	return node.Stat.DataLength == 8 && node.Stat.EphemeralOwner == 0
}

// number covers counters and ids, which are eight bytes that are not text.
func (in *inspection) number(ctx context.Context, node subtree.Node) (*finding, error) {
	data, _, err := in.client.Get(ctx, node.Path)
	if len(data) != 8 || data[0] != 0 && data[0] != 0xff {
		return nil, err
	}
	view := struct {
		heading
		Value int64 `json:"value"`
	}{heading{node.Path, "number"}, int64(binary.BigEndian.Uint64(data))}
	return describeAs(view.heading, view, fmt.Sprint("counter or ids: ", view.Value), ""), nil
}

func age(t time.Time) string { return max(time.Since(t), 0).Round(time.Second).String() }

func since(t time.Time) string { return t.Format(time.RFC3339) + " (" + age(t) + " ago)" }

// cell shortens data for a table; --json has all of it.
func cell(data []byte) string {
	if text := []rune(string(data[:min(len(data), 4*widestCell+1)])); len(text) > widestCell {
		return string(text[:widestCell]) + "..."
	}
	return strings.TrimSuffix(string(data), "\n")
}
