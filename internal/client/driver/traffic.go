package driver

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"time"
)

const (
	// slowestUpload, in bytes a second, is the slowest link that is sure not to be taken for a dead one.
	slowestUpload = 64 << 10
	// uploadSize is the size from which a request takes noticeable time at that rate.
	uploadSize = 16 << 10
)

var errFellSilent = errors.New("the server stopped answering")

// traffic tells a slow connection from a dead one.
//
// Arriving bytes speak for themselves. Leaving ones do not: buffers and proxies
// take a large request at once, and every reply then waits behind it. So such a
// request follows a ping. If the server answers that, the silence after it is
// put down to the upload. A frozen server gets no such credit.
type traffic struct {
	heard   time.Time // when bytes last arrived
	uploads []upload  // unanswered, oldest first
}

type upload struct {
	xid  int32
	size int
	sent time.Time
}

func (t *traffic) quietSince(timeout time.Duration) time.Time {
	if len(t.uploads) == 0 || t.heard.Before(t.uploads[0].sent) {
		return t.heard
	}
	// The server ends a session that completes no request within the timeout.
	return t.heard.Add(min(time.Duration(t.uploads[0].size)*time.Second/slowestUpload, timeout))
}

// limit is when to give the connection up: after two unanswered pings, or when
// not even an upload can have kept the session alive.
func (t *traffic) limit(timeout time.Duration) time.Time {
	explained := t.quietSince(timeout).Sub(t.heard)
	return t.heard.Add(min(explained+timeout*2/3, timeout*9/8))
}

// QuietSince returns the time from which the server's silence is suspect: when
// bytes last arrived, or when a large request of ours must have reached it. That
// may be in the future.
func (l *Link) QuietSince() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.traffic.quietSince(l.Timeout)
}

// noteUploads records the large requests among the frames, and reports whether there are any.
func (l *Link) noteUploads(frames []byte) (found bool) {
	for len(frames) >= uploadSize {
		size := 4 + int(binary.BigEndian.Uint32(frames))
		if size >= uploadSize {
			found = true
			l.mu.Lock()
			l.traffic.uploads = append(l.traffic.uploads, upload{int32(binary.BigEndian.Uint32(frames[4:])), size, time.Now()})
			l.mu.Unlock()
		}
		frames = frames[size:]
	}
	return found
}

func (l *Link) noteReply(xid int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A refusal may overtake other replies.
	l.traffic.uploads = slices.DeleteFunc(l.traffic.uploads, func(u upload) bool { return u.xid == xid })
}

func (l *Link) noteBytes() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.traffic.heard = time.Now()
}

// timedReader fails once the connection has been quiet for too long.
type timedReader struct{ link *Link }

func (r timedReader) Read(p []byte) (int, error) {
	l := r.link
	if !l.ready {
		return l.Conn.Read(p)
	}
	l.mu.Lock()
	limit := l.traffic.limit(l.Timeout)
	l.mu.Unlock()
	if limit.Sub(l.readLimit).Abs() > l.Timeout/32 { // moving a deadline is not free
		l.readLimit = limit
		if err := l.Conn.SetReadDeadline(limit); err != nil {
			return 0, err
		}
	}
	n, err := l.Conn.Read(p)
	if n > 0 {
		l.noteBytes()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errFellSilent
	}
	return n, err
}
