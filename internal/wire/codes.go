// Package wire holds ZooKeeper's protocol records. Each layout is written once,
// against a [Codec] that either encodes or decodes it, so the client and the
// embedded server cannot drift apart.
package wire

// MaxFrame is the largest request that a server with default settings accepts.
const MaxFrame = 1<<20 - 1

// AnyVersion matches every version of a node.
const AnyVersion = -1

// Request ids with a fixed meaning.
const (
	XidEvent = -1
	XidPing  = -2
	XidAuth  = -4
)

// OpCode names a request.
type OpCode int32

// The requests of ZooKeeper 3.6 and later.
const (
	OpError                OpCode = -1
	OpClose                OpCode = -11
	OpCreate               OpCode = 1
	OpDelete               OpCode = 2
	OpExists               OpCode = 3
	OpGetData              OpCode = 4
	OpSetData              OpCode = 5
	OpGetACL               OpCode = 6
	OpSetACL               OpCode = 7
	OpGetChildren          OpCode = 8
	OpSync                 OpCode = 9
	OpPing                 OpCode = 11
	OpGetChildren2         OpCode = 12
	OpCheck                OpCode = 13
	OpMulti                OpCode = 14
	OpCreate2              OpCode = 15
	OpReconfig             OpCode = 16
	OpCheckWatches         OpCode = 17
	OpRemoveWatches        OpCode = 18
	OpCreateContainer      OpCode = 19
	OpCreateTTL            OpCode = 21
	OpMultiRead            OpCode = 22
	OpAuth                 OpCode = 100
	OpSetWatches           OpCode = 101
	OpSASL                 OpCode = 102
	OpGetEphemerals        OpCode = 103
	OpGetAllChildrenNumber OpCode = 104
	OpSetWatches2          OpCode = 105
	OpAddWatch             OpCode = 106
	OpWhoAmI               OpCode = 107
)

// IsCreate reports whether the request makes a node.
func (c OpCode) IsCreate() bool {
	return c == OpCreate || c == OpCreate2 || c == OpCreateContainer || c == OpCreateTTL
}

// ErrCode is the outcome of a request.
type ErrCode int32

// The outcomes that a server reports.
const (
	OK                         ErrCode = 0
	ErrRuntimeInconsistency    ErrCode = -2
	ErrConnectionLoss          ErrCode = -4
	ErrMarshalling             ErrCode = -5
	ErrUnimplemented           ErrCode = -6
	ErrOperationTimeout        ErrCode = -7
	ErrBadArguments            ErrCode = -8
	ErrNoNode                  ErrCode = -101
	ErrNoAuth                  ErrCode = -102
	ErrBadVersion              ErrCode = -103
	ErrNoChildrenForEphemerals ErrCode = -108
	ErrNodeExists              ErrCode = -110
	ErrNotEmpty                ErrCode = -111
	ErrSessionExpired          ErrCode = -112
	ErrInvalidACL              ErrCode = -114
	ErrAuthFailed              ErrCode = -115
	ErrSessionMoved            ErrCode = -118
	ErrNotReadOnly             ErrCode = -119
	ErrNoWatcher               ErrCode = -121
	ErrRequestTimeout          ErrCode = -122
	ErrReconfigDisabled        ErrCode = -123
	ErrAuthRequired            ErrCode = -124
	ErrQuotaExceeded           ErrCode = -125
	ErrThrottled               ErrCode = -127
)

// Transient reports whether the server failed to handle the request, which
// another connection may well do. The request may have been applied.
func (c ErrCode) Transient() bool {
	switch c {
	case ErrConnectionLoss, ErrOperationTimeout, ErrSessionMoved, ErrNotReadOnly, ErrRequestTimeout, ErrThrottled:
		return true
	}
	return false
}

// Values of [Op.WatchKind] for OpCheckWatches and OpRemoveWatches.
const (
	WatchChildren       = 1
	WatchData           = 2
	WatchAny            = 3
	WatchOnlyPersistent = 4 // since ZooKeeper 3.9
	WatchOnlyRecursive  = 5 // since ZooKeeper 3.9
)

// Values of [Op.WatchKind] for OpAddWatch.
const (
	WatchPersistent = 0
	WatchRecursive  = 1
)

// StateConnected is the state that every node event carries.
const StateConnected = 3
