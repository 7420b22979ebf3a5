package realzk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// StockSessionTimeout is what DialStock asks for.
const StockSessionTimeout = 30 * time.Second

// DialStock opens a session on the stock driver, which the caller closes.
func DialStock(ctx context.Context, servers string) (*zk.Conn, error) {
	conn, events, err := zk.Connect(strings.Split(servers, ","), StockSessionTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, StockSessionTimeout)
	defer cancel()
	for conn.State() != zk.StateHasSession {
		select {
		case <-events:
		case <-ctx.Done():
			conn.Close()
			return nil, fmt.Errorf("connect to %s: %w", servers, ctx.Err())
		}
	}
	return conn, nil
}

// RemoveTree deletes a node and all below it.
func RemoveTree(conn *zk.Conn, path string) error {
	const deletesAtOnce = 500
	names, _, err := conn.Children(path)
	if err != nil {
		return ignoreMissing(err)
	}
	for batch := range slices.Chunk(names, deletesAtOnce) {
		deletes := make([]any, len(batch))
		for i, name := range batch {
			deletes[i] = &zk.DeleteRequest{Path: path + "/" + name, Version: -1}
		}
		if _, err := conn.Multi(deletes...); err == nil {
			continue // they were all leaves
		}
		for _, name := range batch {
			if err := RemoveTree(conn, path+"/"+name); err != nil {
				return err
			}
		}
	}
	return ignoreMissing(conn.Delete(path, -1))
}

func ignoreMissing(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
