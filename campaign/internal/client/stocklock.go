package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"sync/atomic"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
)

// startStockLock runs zk.Lock, to show that the checkers catch it. Its holder
// does the best it can, and lets go when the driver reports an expiry.
func startStockLock(p *process, servers []string) {
	var expiries atomic.Int64
	conn, _, err := zk.Connect(servers, history.SessionTimeout, zk.WithLogger(log.New(io.Discard, "", 0)),
		zk.WithEventCallback(func(e zk.Event) {
			if e.State == zk.StateExpired {
				expiries.Add(1)
			}
		}))
	must(err)
	context.AfterFunc(p.working.life, conn.Close)
	w := workload{process: p, name: "stock-lock", optional: true}
	// With many locks, the process that expires is likely to hold one.
	for i := range 4 * history.Processes {
		path := fmt.Sprint(w.path(), "-", i)
		p.working.start(func(ctx context.Context) {
			for sleep(ctx, p.random.upTo(2*beat)) {
				stock := zk.NewLock(conn, path, zk.WorldACL(zk.PermAll))
				if stock.Lock() != nil {
					continue
				}
				before, now := expiries.Load(), history.Now()
				hold := history.Event{Kind: history.Hold, Key: path, Limit: 1, Start: now, End: now}
				for ; expiries.Load() == before && p.faultState.isStormy() && sleep(ctx, heartbeat); now = history.Now() {
					hold.End = now
				}
				w.note(hold)
				_ = stock.Unlock()
			}
		})
	}
}
