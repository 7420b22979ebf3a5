package driver

import (
	"fmt"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

const (
	// unusedPath has no node, so that a watch on it never fires.
	unusedPath  = "/zookeeper/zkrecipes-no-such-node"
	requirement = "ZooKeeper 3.6 or later is required"
)

type trial struct {
	name string
	op   wire.Op
}

// trials are requests that old servers and imitations lack. They change nothing.
// The sync keeps a new session from reading older state than its predecessor saw.
var trials = []trial{
	{"sync", wire.Op{Code: wire.OpSync, Path: "/"}},
	{"getEphemerals", wire.Op{Code: wire.OpGetEphemerals, Path: "/"}},
	{"multiRead", wire.Op{Code: wire.OpMultiRead}},
	{"addWatch", wire.Op{Code: wire.OpAddWatch, Path: unusedPath, WatchKind: wire.WatchPersistent}},
	{"removeWatches", wire.Op{Code: wire.OpRemoveWatches, Path: unusedPath, WatchKind: wire.WatchAny}},
}

func (t trial) frame(xid int32) []byte {
	if t.op.Code != wire.OpMultiRead {
		return request(xid, t.op)
	}
	return framed(func(c *wire.Codec) {
		c.RequestHeader(&wire.RequestHeader{Xid: xid, Op: wire.OpMultiRead})
		c.MultiOp(&wire.Op{Code: wire.OpGetData, Path: unusedPath})
		c.EndMulti()
	})
}

// vetServer refuses, in one round trip, a server that lacks a request that we need.
func (l *Link) vetServer() error {
	var frames []byte
	for i, t := range trials {
		frames = append(frames, t.frame(FirstXid+int32(i))...)
	}
	if _, err := l.Conn.Write(frames); err != nil {
		return err
	}
	for _, next := range trials {
		header, _, err := l.readReply()
		if hungUp(err) {
			return refusal{fmt.Errorf("closes the connection in place of an answer to %s; %s", next.name, requirement), zkconn.ErrUnsupported}
		} else if err != nil {
			return err
		}
		// ZooKeeper answers an unknown request ahead of those before it.
		if i := int(header.Xid - FirstXid); i >= 0 && i < len(trials) {
			next = trials[i]
		}
		if err := next.judge(header.Err); err != nil {
			return err
		}
	}
	return nil
}

func (t trial) judge(code wire.ErrCode) error {
	switch {
	case code == wire.ErrUnimplemented:
		return zkconn.Because(zkconn.ErrUnsupported, "it lacks %s; %s", t.name, requirement)
	// WatchManagerOptimized knows these requests, but has no persistent watches.
	case code == wire.OK, t.op.Path == unusedPath && (code == wire.ErrMarshalling || code == wire.ErrNoWatcher || code == wire.ErrNoAuth):
		return nil
	}
	return handshakeError(code)
}
