// Package subtree works on a node and everything below it: it walks, exports,
// imports, copies, compares, updates and deletes.
//
// # Guarantees
//
// Nodes come in tree order: each right before its descendants, and siblings
// sorted by name. Reads are pipelined and writes batched. Memory grows with the
// widest directory and the depth, not with the number of nodes or their data.
//
// Whatever changes many nodes checks first, and changes nothing if it finds a
// reason to refuse. [Import] overwrites no node, and carries over the counters
// that ids and positions are drawn from, or refuses.
//
// # Nodes
//
// An unfinished import has the child [IncompleteName] at its root. Exports leave
// out ephemeral nodes, receipts and the server's /zookeeper. docs/export.md has
// their format.
//
// # Failure
//
// ZooKeeper has no snapshots, so a walk sees each node as it was at some moment
// during the walk. Only the operations from [Plan] are one transaction. If
// [Import] or [Delete] fails after its check, the error says how far it came.
// [CheckComplete] notices an import that did not finish, also one that was killed.
package subtree
