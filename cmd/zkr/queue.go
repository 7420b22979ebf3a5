package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/queue"
)

type byteQueue = queue.Queue[[]byte]

func (a *app) queue(path string, options ...queue.Option) *byteQueue {
	return queue.New(a.client, path, codec.Bytes(), options...)
}

// queueStats fails where a mistyped path would pass for an empty queue.
func (a *app) queueStats(ctx context.Context, path string) (queue.Stats, error) {
	stats, isQueue, err := queue.Inspect(ctx, a.client, path)
	if err == nil && !isQueue {
		err = codedError{fmt.Errorf("there is no queue at %s", path), exitNoNode}
	}
	return stats, err
}

func (a *app) queueCommand() *cobra.Command {
	length := a.command(spec{use: "len PATH", short: "Print the number of items", path: reads},
		func(ctx context.Context, path string, _ []string) error {
			stats, err := a.queueStats(ctx, path)
			return a.number("items", int64(stats.Items), err)
		})
	letter := func(use, short string, call func(*byteQueue, context.Context, int64) error) *cobra.Command {
		return a.command(spec{use: use, short: short, args: cobra.ExactArgs(2)}, func(ctx context.Context, path string, args []string) error {
			id, err := parseInteger(args[0])
			if err != nil {
				return err
			}
			return call(a.queue(path), ctx, id)
		})
	}
	return family("queue", "Hand out work, first in, first out", a.putCommand(), a.takeCommand(), a.consumeCommand(), length,
		a.command(spec{use: "dead PATH", short: "List the dead letters", path: reads}, a.listDeadLetters),
		letter("requeue PATH ID", "Put a dead letter back", (*byteQueue).Requeue),
		letter("discard PATH ID", "Delete a dead letter", (*byteQueue).Discard))
}

func (a *app) putCommand() *cobra.Command {
	var delay time.Duration
	var priority, maxLen int
	var maxBytes int64
	command := a.sendCommand(spec{
		use: "put PATH [ITEM...]", short: "Add items",
		long: "--max-len and --max-bytes are stored with the queue, unless it has wider ones.",
	}, func(path string) sender {
		q := a.queue(path, slices.Concat(ifSet(maxLen, queue.WithMaxLen), ifSet(maxBytes, queue.WithMaxBytes))...)
		if delay == 0 && priority == 0 {
			return q.Put
		}
		return func(ctx context.Context, items ...[]byte) error {
			for i, item := range items {
				err := q.Send(ctx, item, queue.After(delay), queue.Priority(priority))
				if err != nil && i > 0 {
					return fmt.Errorf("%d items were stored, and then: %w", i, err)
				} else if err != nil {
					return err
				}
			}
			return nil
		}
	})
	flags := command.Flags()
	flags.DurationVar(&delay, "delay", 0, "keep the items from consumers for so long")
	flags.IntVar(&priority, "priority", 0, "from -100 to 100; higher goes first")
	flags.IntVar(&maxLen, "max-len", 0, "fail rather than take the queue past this many items")
	flags.Int64Var(&maxBytes, "max-bytes", 0, "fail rather than take the queue past about this size")
	return command
}

// ifSet returns the option for a flag, or none for its zero value.
func ifSet[V comparable, O any](value V, option func(V) O) []O {
	var unset V
	if value == unset {
		return nil
	}
	return []O{option(value)}
}

func (a *app) takeCommand() *cobra.Command {
	var most limit
	var try bool
	command := a.command(spec{
		use: "take PATH", short: "Wait for an item, print it and remove it", waits: true,
		long: `The item is gone once it is printed. To keep it until it is handled, use "queue consume".`,
	}, func(ctx context.Context, path string, _ []string) error {
		q, show := a.queue(path), a.record
		if most == 1 {
			show = a.data
		}
		take := q.Take
		if try {
			take = q.TryTake
		}
		for taken := limit(0); taken < most || most == 0; taken++ {
			d, err := take(ctx)
			switch {
			case errors.Is(err, queue.ErrEmpty) && taken > 0:
				return nil
			case errors.Is(err, queue.ErrEmpty):
				_, noQueue := a.queueStats(ctx, path)
				return cmp.Or(noQueue, err)
			case err != nil:
				return err
			}
			view := struct {
				ID      int64 `json:"id"`
				Attempt int   `json:"attempt"`
				content
			}{d.ID, d.Attempt, contentOf(d.Value)}
			if err := show(view, d.Value); err != nil {
				a.briefly(d.Nack)
				return err
			}
			// It is printed, so an interrupt must not leave it in the queue.
			if err := d.Ack(context.WithoutCancel(ctx)); err != nil {
				return err
			}
		}
		return nil
	})
	command.Flags().BoolVar(&try, "try", false, "take only items that are ready, and fail if there is none")
	return most.addFlag(command, 1)
}

func (a *app) consumeCommand() *cobra.Command {
	var most limit
	var attempts int
	var delay time.Duration
	command := a.command(spec{
		use: "consume PATH -- COMMAND...", short: "Run a command for each item", args: pathAndCommand, waits: true,
		long: "COMMAND gets the item on standard input, its id in $ZKR_ITEM and the number of the\nattempt in $ZKR_ATTEMPT. Exit code 0 removes the item; after any other it is\ntried again. If the claim is in danger, COMMAND is ended.",
	}, func(ctx context.Context, path string, argv []string) error {
		job, err := a.newJob(path, argv)
		if err != nil {
			return err
		}
		return a.consume(ctx, a.queue(path, queue.WithMaxAttempts(attempts)), job, most, delay)
	})
	command.Flags().IntVar(&attempts, "max-attempts", 10, "deliveries before an item becomes a dead letter")
	command.Flags().DurationVar(&delay, "retry-delay", 100*time.Millisecond, "how long a failed item waits; it doubles with each attempt, up to 128 times")
	return most.addFlag(command, 0)
}

// consume lets a running command finish when ctx ends.
func (a *app) consume(ctx context.Context, q *byteQueue, job *job, most limit, retryDelay time.Duration) error {
	consuming, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	keep := context.AfterFunc(ctx, stop)
	var handled limit
	var cannotRun error
	err := q.Consume(consuming, func(claimed context.Context, item []byte) error {
		uninterrupted := keep()
		if !uninterrupted {
			stop()
			return ctx.Err()
		}
		job.stdin = bytes.NewReader(item)
		info, _ := queue.InfoFrom(claimed)
		err := job.run(ctx, plainHold(claimed), fmt.Sprint("ZKR_ITEM=", info.ID), fmt.Sprint("ZKR_ATTEMPT=", info.Attempt))
		if err == nil {
			handled++
		} else if _, failedToStart := errors.AsType[codedError](err); failedToStart {
			cannotRun = err
		} else {
			a.notef("the item is given back: %v", err)
		}
		keep = context.AfterFunc(ctx, stop)
		if ctx.Err() != nil || cannotRun != nil || most > 0 && handled == most {
			stop()
		}
		return err
	}, queue.WithRetryDelay(retryDelay))
	switch {
	case consuming.Err() == nil || !errors.Is(err, context.Canceled):
		return err
	case most > 0 && handled == most:
		return nil
	}
	return errors.Join(cannotRun, ctx.Err())
}

func (a *app) listDeadLetters(ctx context.Context, path string, _ []string) error {
	type view struct {
		ID       int64     `json:"id"`
		Time     time.Time `json:"time"`
		Attempts int       `json:"attempts"`
		Reason   string    `json:"reason"`
		content
	}
	if _, err := a.queueStats(ctx, path); err != nil {
		return err
	}
	views, listing := []view{}, newTable("ID", "DIED", "ATTEMPTS", "REASON", "ITEM")
	for letter, err := range a.queue(path).DeadLetters(ctx) {
		if err != nil {
			return err
		}
		views = append(views, view{letter.ID, letter.Time, letter.Attempts, letter.Reason, contentOf(letter.Data)})
		listing.add(fmt.Sprint(letter.ID), since(letter.Time), fmt.Sprint(letter.Attempts), cell([]byte(letter.Reason)), cell(letter.Data))
	}
	return a.result(views, listing.String())
}
