// Package cancelled makes contexts that have ended already. They stand for a hold
// that there is not, and make a release go on in the background at once.
package cancelled

import "context"

// Context has the values of parent. Its cause is the parent's if that has ended,
// and else the given one, where nil stands for context.Canceled.
func Context(parent context.Context, cause error) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	cancel(cause)
	return ctx
}
