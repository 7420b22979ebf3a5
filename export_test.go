package zkrecipes

import "time"

// WithWallClock lets a test move the wall clock without the monotonic one, as a suspend does.
func WithWallClock(read func(now time.Time) time.Time) Option {
	return func(c *settings) error {
		c.WallClock = read
		return nil
	}
}
