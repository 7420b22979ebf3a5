// Package twophase commits a transaction in several processes or in none.
//
// A [Coordinator] proposes a payload to named participants. Each [Participant]
// prepares and votes, and then commits or aborts as decided.
//
// # Guarantees
//
// A transaction has one decision, which is durable and written once. It is to
// commit only if every participant voted yes. A refusal, the deadline or the end
// of the coordinator's session aborts it, and any participant can write that
// decision, so none waits for a dead coordinator.
//
// Prepare is called at most once for a transaction. Wherever it was called,
// Commit or Abort follows at least once, if need be after a restart. A
// participant that had not begun when the transaction aborted hears nothing. One
// process serves a name at a time; others that run it stand by.
//
// # Nodes
//
//	transactions/<id>               a line of JSON, then the payload
//	transactions/<id>/vote-<name>   empty, "preparing" or "yes"; deleted to acknowledge
//	transactions/<id>/decision      "commit", or "abort: <reason>"
//	participants/<name>/<id>        tells the participant of the transaction
//	coordinators/<session>-<id>     ephemeral
//	servers/<name>/lock-...         ephemeral; the election of who serves the name
//
// All are below the path. A transaction's nodes go with its last acknowledgement.
//
// # Failure
//
// A participant that restarts under its name finishes all that it had begun. A
// coordinator keeps no state and has nothing to recover.
package twophase
