package faults

import "time"

const (
	// sendBuffer is how much the server may write ahead of a limited link.
	sendBuffer = 64 << 10
	// Bytes cross a limited link in pieces, so that a long frame shows progress.
	piecesPerSecond = 100
	maxPiece        = 64 << 10
)

// SetBandwidth limits each direction of each connection to so many bytes a
// second. A sender that is faster has to wait, as on TCP. Zero or less lifts the limit.
func (l *Link) SetBandwidth(bytesPerSecond int) {
	l.change(func() { l.bandwidth = bandwidth(max(bytesPerSecond, 0)) }, noConn)
}

func (l *Link) currentBandwidth() bandwidth {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bandwidth
}

// bandwidth is in bytes a second. Zero is unlimited.
type bandwidth int

// piece returns how many of size bytes cross at once.
func (b bandwidth) piece(size int) int {
	if b == 0 {
		return size
	}
	return min(size, max(int(b)/piecesPerSecond, 1), maxPiece)
}

// pacer times one direction of a connection.
type pacer struct {
	overslept time.Duration // made up by the next piece, or coarse timers would lower the rate
}

// pace waits for as long as size bytes take to cross.
func (c *conn) pace(p *pacer, rate bandwidth, size int) {
	if rate == 0 {
		return
	}
	due := time.Now().Add(time.Duration(size)*time.Second/time.Duration(rate) - p.overslept)
	c.sleepUntil(due)
	p.overslept = max(time.Since(due), 0)
}

// awaitRoom holds the server back while the send buffer and the wire are full.
// It reports whether the connection is still open.
func (c *conn) awaitRoom() bool {
	for {
		l := c.link
		l.mu.Lock()
		onWire := float64(l.bandwidth) * l.delay.Seconds()
		full := l.bandwidth > 0 && float64(c.delayedBytes) >= sendBuffer+onWire
		l.mu.Unlock()
		if !full {
			return true
		}
		if !c.await(c.delivered) {
			return false
		}
	}
}
