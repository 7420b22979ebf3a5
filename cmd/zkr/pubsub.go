package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/pubsub"
)

func (a *app) pubCommand() *cobra.Command {
	var maxAge time.Duration
	var maxMessages int
	var maxBytes int64
	command := a.sendCommand(spec{
		use: "pub PATH [MESSAGE...]", short: "Publish messages to a topic",
		long: "The topic's stored retention applies. Limits given here are stored\nwith the topic, for all publishers, unless it has wider ones.",
	}, func(path string) sender {
		options := slices.Concat(ifSet(maxAge, pubsub.WithMaxAge), ifSet(maxMessages, pubsub.WithMaxMessages), ifSet(maxBytes, pubsub.WithMaxBytes))
		return pubsub.New(a.client, path, codec.Bytes(), options...).Publish
	})
	command.Flags().DurationVar(&maxAge, "max-age", 0, "remove messages that are older")
	command.Flags().IntVar(&maxMessages, "max-messages", 0, "remove the oldest messages beyond this many")
	command.Flags().Int64Var(&maxBytes, "max-bytes", 0, "the most that the topic may hold")
	return command
}

func (a *app) subCommand() *cobra.Command {
	var most limit
	var name string
	var oldest bool
	var from int64
	var command *cobra.Command
	command = a.command(spec{use: "sub PATH", short: "Print a topic's messages from now on", waits: true},
		func(ctx context.Context, path string, _ []string) error {
			var options []pubsub.SubscribeOption
			if oldest {
				options = append(options, pubsub.FromOldest())
			} else if command.Flags().Changed("from") {
				options = append(options, pubsub.From(pubsub.Offset(from)))
			}
			if name != "" {
				options = append(options, pubsub.Named(name))
			}
			subscription, err := pubsub.New(a.client, path, codec.Bytes()).Subscribe(ctx, options...)
			if err != nil {
				return err
			}
			return a.printMessages(ctx, subscription, name != "", most)
		})
	command.Flags().BoolVar(&oldest, "oldest", false, "start with the oldest message")
	command.Flags().Int64Var(&from, "from", 0, "start at this `offset`")
	command.Flags().StringVar(&name, "name", "", "resume after the last message that was printed under this name")
	command.MarkFlagsMutuallyExclusive("oldest", "from")
	return most.addFlag(command, 0)
}

func (a *app) printMessages(ctx context.Context, subscription *pubsub.Subscription[[]byte], commit bool, most limit) error {
	var printed limit
	for m := range subscription.Messages(ctx) {
		if errors.Is(m.Err, pubsub.ErrGap) {
			a.notef("%v", m.Err)
			continue
		} else if m.Err != nil {
			return m.Err
		}
		view := struct {
			Offset pubsub.Offset `json:"offset"`
			Time   time.Time     `json:"time"`
			content
		}{m.Offset, m.Time, contentOf(m.Value)}
		err := a.record(view, m.Value)
		if err == nil && commit {
			err = subscription.Commit(ctx, m)
		}
		printed++
		if err != nil || printed == most {
			return err
		}
	}
	return ctx.Err()
}
