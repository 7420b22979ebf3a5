package session

import (
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// logBacklog is how many entries may wait for a stuck log before more are dropped.
const logBacklog = 1024

// logQueue writes entries in order on a goroutine of its own. Sessions log
// under their mutex, where a blocked pipe or disk would stop the lease's timer.
type logQueue struct {
	mu      sync.Mutex
	waiting []func() // the first is being written
	writer  sync.WaitGroup
}

func (q *logQueue) add(write func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.writer.Go(q.drain)
	}
	if len(q.waiting) < logBacklog {
		q.waiting = append(q.waiting, write)
	}
}

func (q *logQueue) drain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; len(q.waiting) > 0; q.waiting[0], q.waiting = nil, q.waiting[1:] {
		write := q.waiting[0]
		q.mu.Unlock()
		write()
		q.mu.Lock()
	}
}

func (s *Session) log(level zapcore.Level, message string, fields ...zap.Field) {
	if entry := s.config.Logger.Check(level, message); entry != nil {
		fields = append(fields, zap.String("session", s.name()))
		s.client.logs.add(func() { entry.Write(fields...) })
	}
}
