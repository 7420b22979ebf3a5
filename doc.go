// Package zkrecipes is the client under a library of coordination recipes on
// Apache ZooKeeper 3.6 and later. [Connect] gives a [Client]; pass it to a
// recipe such as lock or election, or use its methods to work with nodes.
//
// # Guarantees
//
// A client outlives its sessions. When one ends it opens the next, and waiters,
// members and caches carry on. A write asked under one session never runs under
// another: it fails with [ErrSessionExpired]. A read is asked anew.
//
// A write happens once. When its reply is lost, the client finds out what
// became of it before anything else is written. The error is [ErrUnknownOutcome]
// only if the session or the caller's context ends first, or if the write's
// receipt was deleted or could not be kept.
//
// An error means that nothing is held. If a create of an ephemeral node goes
// through after its caller has left, the node is deleted in the background.
//
// Writes that arrive while one is in flight leave together as one transaction,
// so they may share a zxid. One caller's failure never fails another. Calls
// that overlap in time may apply in either order.
//
// An oversized write or an invalid path is refused before it is sent, and an
// oversized reply fails only the call that asked for it.
//
// # Nodes
//
// To settle lost replies, a session whose writes must not be repeated keeps
// up to 64 ephemeral nodes named .zkrecipes-receipt-<session>-<n>. They live in
// /zookeeper, or, where that is closed to the client, in its root or the
// top-level directory that it writes under. This library's listings and
// watches leave them out.
//
// # Failure
//
// Calls wait out an outage until their context ends. Errors are of type [Error]
// and fall into three classes: [IsState], [IsRecoverable] and [IsFatal].
package zkrecipes
