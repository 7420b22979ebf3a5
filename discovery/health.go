package discovery

import (
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// health is how the calls to one instance are going.
type health struct {
	catalog  *catalog
	path     string
	inFlight atomic.Int64
	failures atomic.Int64 // in a row
	cooling  atomic.Bool
}

func (h *health) succeed() {
	if h.failures.Load() != 0 { // spares the usual call a contended write
		h.failures.Store(0)
	}
}

// fail keeps the count over a cooldown, so that one more failure starts the next.
func (h *health) fail() {
	c := h.catalog
	failures := h.failures.Add(1)
	if failures < int64(c.settings.failures) {
		return
	}
	wasCooling := h.cooling.Swap(true)
	if wasCooling {
		return
	}
	c.log.Warn("a failing instance is left out", zap.String("path", h.path), zap.Duration("for", c.settings.cooldown))
	c.reconsider(h.path)
	time.AfterFunc(c.settings.cooldown, func() {
		h.cooling.Store(false)
		c.reconsider(h.path)
	})
}
