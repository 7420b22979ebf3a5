package zkconn

// Mode is the kind of node to create. Its values are those of the protocol.
type Mode int32

// The kinds of node. A sequential node's name gets a ten-digit number appended.
// The server deletes a container once its last child is gone.
const (
	Persistent Mode = iota
	Ephemeral
	PersistentSequential
	EphemeralSequential
	Container
	PersistentTTL
	PersistentSequentialTTL
)

// IsEphemeral reports whether the node ends with its session.
func (m Mode) IsEphemeral() bool { return m == Ephemeral || m == EphemeralSequential }

// IsSequential reports whether the server appends a number to the name.
func (m Mode) IsSequential() bool {
	return m == PersistentSequential || m == EphemeralSequential || m == PersistentSequentialTTL
}

// HasTTL reports whether the node needs a time to live.
func (m Mode) HasTTL() bool { return m == PersistentTTL || m == PersistentSequentialTTL }

// EventType says what happened to a watched node. Its values are those of the protocol.
type EventType int32

// The types of event.
const (
	NodeCreated         EventType = 1
	NodeDeleted         EventType = 2
	NodeDataChanged     EventType = 3
	NodeChildrenChanged EventType = 4
)
