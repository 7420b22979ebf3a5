package driver

import (
	"fmt"

	"github.com/go-zookeeper/zk"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// EphemeralOnLocalSession is the code for an ephemeral create that the server cannot upgrade a session for.
const EphemeralOnLocalSession wire.ErrCode = -120

var serverErrors = map[wire.ErrCode]error{
	wire.OK:                         nil,
	wire.ErrNoNode:                  zkconn.ErrNoNode,
	wire.ErrNodeExists:              zkconn.ErrNodeExists,
	wire.ErrBadVersion:              zkconn.ErrBadVersion,
	wire.ErrNotEmpty:                zkconn.ErrNotEmpty,
	wire.ErrNoChildrenForEphemerals: zkconn.ErrEphemeralParent,
	wire.ErrQuotaExceeded:           zkconn.ErrQuotaExceeded,
	wire.ErrConnectionLoss:          zkconn.ErrConnectionLost,
	wire.ErrSessionExpired:          zkconn.ErrSessionExpired,
	wire.ErrAuthFailed:              zkconn.ErrAuthFailed,
	wire.ErrAuthRequired:            zkconn.Because(zkconn.ErrAuthFailed, "the server requires a login (sessionRequireClientSASLAuth, or enforce.auth.enabled with enforce.auth.schemes) and accepted none of ours"),
	EphemeralOnLocalSession:         zkconn.Because(zkconn.ErrUnsupported, "ephemeral nodes need localSessionsUpgradingEnabled=true on a server with localSessionsEnabled=true"),
	wire.ErrNoAuth:                  zkconn.ErrNoAuth,
	wire.ErrInvalidACL:              zkconn.ErrInvalidACL,
	wire.ErrBadArguments:            zkconn.ErrInvalidArgument,
	wire.ErrUnimplemented:           zkconn.ErrUnsupported,
}

// FromCode returns the error that a server's code stands for.
func FromCode(code wire.ErrCode) error {
	if err, known := serverErrors[code]; known {
		return err
	}
	return unknownCode{zkconn.NewError(fmt.Sprintf("ZooKeeper error %d", code), zkconn.Fatal)}
}

type unknownCode struct{ error }

func (e unknownCode) Unwrap() []error { return []error{e.error, zk.ErrUnknown} }
