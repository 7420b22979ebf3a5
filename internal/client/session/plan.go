package session

import (
	"cmp"
	"iter"
	"slices"
)

const (
	// A token has eight bits for the position in a transaction.
	maxMergedOps   = 256
	maxMergedBytes = 128 << 10
	maxFlightBytes = 4 << 20
)

// batch is one transaction on the server.
type batch struct {
	writes       []*write
	ops, bytes   int
	needsReceipt bool

	// These are set once it is in flight.
	receipt  *receipt // nil if it needs none, or none can be kept
	serial   uint64   // what it writes into its receipt
	answered bool
}

func (b *batch) add(w *write) {
	b.writes = append(b.writes, w)
	b.ops += len(w.ops)
	b.bytes += w.recordSize()
	b.needsReceipt = b.needsReceipt || w.takesReceipt()
}

// locate returns which write has the callers' nth operation, and where.
func (b *batch) locate(n int) (write, index int) {
	for n >= len(b.writes[write].ops) {
		n -= len(b.writes[write].ops)
		write++
	}
	return write, n
}

// firstOp is the position of the first caller's operation.
func (b *batch) firstOp() int {
	if b.receipt != nil {
		return 1
	}
	return 0
}

// limits is what the next flight may hold.
type limits struct {
	batchBytes  int // of its log record
	batches     int // or 0 for the most
	batchWrites int // below maxMergedOps while writes often fail
	quota       quotas
	receipts    int
	pathBytes   int // of the ephemeral nodes that it creates
}

func (l limits) merges(b *batch, w *write) bool {
	// One place is kept for the receipt.
	return w.sharing == merged && b.writes[0].sharing == merged &&
		b.ops+len(w.ops) < maxMergedOps && b.bytes+w.recordSize() <= l.batchBytes && len(b.writes) < l.batchWrites
}

// isLast reports whether nothing may follow b in its flight. A merged batch that
// fails is sent again, and whatever was behind it overtakes it. That is allowed
// while writes often fail, as their callers are concurrent. But nobody waits for a
// removal, and its caller may be about to create the same name.
func (l limits) isLast(b *batch) bool {
	return len(b.writes) > 1 && (l.batchWrites >= maxMergedOps ||
		slices.ContainsFunc(b.writes, func(w *write) bool { return w.removes != nil && !w.removes.hasUniqueName() }))
}

// obstacle is why a write cannot join a flight.
type obstacle int

const (
	noObstacle obstacle = iota
	flightFull
	noReceipt
	tooManyPaths
)

// plan is the next flight.
type plan struct {
	batches  []*batch
	taken    int    // from the head of the queue
	next     *write // the first that was left, if any
	obstacle obstacle

	bytes, receipts, pathBytes, underQuota int
	creates                                map[string]bool // the paths of its ephemeral creates, less any sequence number
}

// planFlight decides what leaves next. It changes nothing.
func planFlight(queue iter.Seq[*write], room limits) (p plan) {
	for w := range queue {
		if !w.finished {
			p.obstacle = p.add(w, room)
		}
		if p.obstacle != noObstacle {
			p.next = w
			break
		}
		p.taken++
	}
	return p
}

func (p *plan) add(w *write, room limits) obstacle {
	if slices.ContainsFunc(w.guards, p.mayReplace) {
		return flightFull
	}
	b := &batch{}
	if n := len(p.batches); n > 0 {
		switch last := p.batches[n-1]; {
		case w.sharing == isolated || last.writes[0].sharing == isolated:
			return flightFull
		case room.merges(last, w):
			b = last
		case room.isLast(last) || n == cmp.Or(room.batches, maxMergedOps) || p.bytes > maxFlightBytes:
			return flightFull
		}
	}
	receipts, pathBytes := p.receipts, p.pathBytes+w.ephemeralPathBytes()
	if w.takesReceipt() && !b.needsReceipt {
		receipts++
	}
	underQuota := room.quota.covers(w)
	switch {
	case underQuota && p.underQuota == room.quota.window():
		return flightFull
	case receipts > room.receipts:
		return noReceipt
	case pathBytes > p.pathBytes && pathBytes > room.pathBytes:
		return tooManyPaths
	}
	if len(b.writes) == 0 {
		p.batches = append(p.batches, b)
	}
	b.add(w)
	p.noteCreates(w)
	if underQuota {
		p.underQuota++
	}
	p.bytes, p.receipts, p.pathBytes = p.bytes+len(w.encoded), receipts, pathBytes
	return noObstacle
}

func (p *plan) noteCreates(w *write) {
	for i := range w.ops {
		if !w.ops[i].Mode.IsEphemeral() {
			continue
		}
		if p.creates == nil {
			p.creates = map[string]bool{}
		}
		p.creates[w.ops[i].Path] = true
	}
}

// mayReplace reports whether the flight could create a node of the guard's name.
// An operator purges a line, so its numbers start again. Our next contender gets
// the name of our holder, and the holder's guard, right behind it, passes. In
// the next flight we know better.
func (p *plan) mayReplace(g guard) bool {
	path := g.node.path
	return p.creates[path] || p.creates[path[:max(len(path)-sequenceDigits, 0)]]
}
