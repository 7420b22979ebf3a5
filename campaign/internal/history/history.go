// Package history is what the campaign's driver and its client processes say to
// each other: commands one way, and events the other.
package history

import (
	"fmt"
	"time"
)

// SessionTimeout is that of every client.
const SessionTimeout = 2 * time.Second

// Processes is the number of client processes.
const Processes = 3

// Retained is how many messages the topic keeps: about half a minute's worth at
// full pace, so that a two-minute run removes some.
const Retained = 2000

// The sessions of each process, in the order of its arguments.
const (
	Busy        = iota // runs most workloads, so its writes are merged
	Steady             // holds through each fault, and writes nothing meanwhile
	OtherSteady        // holds other paths, and keeps making writes that are refused
	Idle               // does nothing until FirstLock
	Sessions           // their number
)

// Command is a line on a client's standard input. A Reply follows when it is done.
type Command string

// The commands. The last four come once, in this order.
const (
	Storm     Command = "storm"      // a fault is coming: take long holds, change the watched state
	Calm      Command = "calm"       // it has healed: reply once every workload has made progress
	FirstLock Command = "first-lock" // take a lock on the idle session, and reply once it is held
	Rival     Command = "rival"      // wait for that lock on another session
	Stop      Command = "stop"       // start nothing new
	Drain     Command = "drain"      // receive what is left
	Leave     Command = "leave"      // close the recipes
	Close     Command = "close"      // close the sessions, and look for goroutines
)

// Time is a reading of the machine's monotonic clock, the same in all processes.
type Time = time.Duration

// Kind says what an event is, and so what its fields mean.
type Kind string

// The kinds that are operations.
const (
	// Call is an operation that no checker needs.
	Call Kind = "call"
	// Hold is a grant of the path Key with the token Value. Its context was seen
	// to stand at Start and at End. It may overlap Limit-1 others, or any that are Shared.
	Hold Kind = "hold"
	// Deletion is an operator's delete of Node, a contender for Key. With the Value
	// Waiting, it applies only while another session's node stands in that one's way.
	Deletion Kind = "deletion"
	// Guarded is a write under the hold of Key with the token Value, applied at
	// the zxid Order.
	Guarded Kind = "guarded"
	// Woken is a Guarded write by a holder that has just woken from a pause.
	Woken Kind = "woken"
	// Late is a guarded write asked after its hold had ended.
	Late Kind = "late"
	// Increment raised the number at Key by one, to Value.
	Increment Kind = "increment"
	// Swap is an Increment on condition that the number was Value-1.
	Swap Kind = "swap"
	// ID is the id Value from the generator Key. OrderedID promises an order too.
	ID        Kind = "id"
	OrderedID Kind = "ordered-id"
	// RisingID is an ID that promises an order within its process.
	RisingID Kind = "rising-id"
	// Put, Take and Ack concern the item Value of the queue Key. A Take has
	// the queue's own id for it in Order, if that is known. A Put may ask for a Delay.
	Put  Kind = "put"
	Take Kind = "take"
	Ack  Kind = "ack"
	// Publish and Receive concern the message Value of the topic Key.
	Publish Kind = "publish"
	Receive Kind = "receive"
	// Vote, Commit and Abort are what a participant did in the transaction Key.
	// A vote has the Value Yes or 0, and what the coordinator heard has Coordinator.
	Vote   Kind = "vote"
	Commit Kind = "commit"
	Abort  Kind = "abort"
	// Pass is a wait at the barrier Key, whose Limit members are one in each process.
	Pass Kind = "pass"
	// Tick and RepeatedTick are runs of the job Key for the Unix time Value, with the token Order.
	Tick         Kind = "tick"
	RepeatedTick Kind = "repeated-tick"
)

// Waiting is the Value of a waiter's Deletion.
const Waiting = 1

// Values in a transaction.
const (
	Yes         = 1
	Coordinator = -1
)

// The other kinds.
const (
	// Stall is a time in which the process did not run.
	Stall Kind = "stall"
	// Defect is something wrong that a client saw by itself, described in Key.
	Defect Kind = "defect"
	// Fault is the fault named Key.
	Fault Kind = "fault"
	// Reply answers a command.
	Reply Kind = "reply"
)

// Outcome is what the library told the caller.
type Outcome string

// The outcomes.
const (
	OK         Outcome = ""
	ResultLost Outcome = "result lost" // applied, but Value is unknown
	Refused    Outcome = "refused"     // a condition did not hold
	Failed     Outcome = "failed"      // not applied
	Unknown    Outcome = "unknown"     // may be applied, even after End
)

// Applied reports whether the library acknowledged the operation.
func (o Outcome) Applied() bool { return o == OK || o == ResultLost }

// Event is one line of the history.
type Event struct {
	Process    int
	Workload   string `json:",omitempty"` // empty unless it is an operation
	Kind       Kind
	Key        string `json:",omitempty"`
	Node       string `json:",omitempty"` // the path of the contender concerned
	Start, End Time
	Outcome    Outcome `json:",omitempty"`
	Value      int64   `json:",omitempty"`
	Order      int64   `json:",omitempty"`
	Delay      Time    `json:",omitempty"`
	Limit      int     `json:",omitempty"`
	Shared     bool    `json:",omitempty"`
}

func (e Event) String() string {
	text := fmt.Sprintf("%s %s %d by process %d at %.4f-%.4fs", e.Kind, e.Key, e.Value, e.Process, e.Start.Seconds(), e.End.Seconds())
	if e.Outcome != OK {
		text += " (" + string(e.Outcome) + ")"
	}
	return text
}

// MinStall is the shortest gap between a process's heartbeats that counts as a
// stall. It is half the margin that the library leaves for late timers.
const MinStall = SessionTimeout / 32
