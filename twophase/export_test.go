package twophase

import "testing"

// LimitHandlers lets a small backlog fill a participant's places.
func LimitHandlers(t *testing.T, n int) {
	before := maxConcurrent
	maxConcurrent = n
	t.Cleanup(func() { maxConcurrent = before })
}
