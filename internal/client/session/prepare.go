package session

import (
	"fmt"
	"time"

	"github.com/zkrecipes/zkrecipes/internal/wire"
	"github.com/zkrecipes/zkrecipes/internal/zpath"
	"github.com/zkrecipes/zkrecipes/zkconn"
)

// maxTTL is what fits the 40 bits that a server has for it.
const maxTTL = (1<<40 - 1) * time.Millisecond

// step is an operation as the server gets it, and where it came from.
type step struct {
	wire.Op
	source  int        // index of the caller's operation
	guard   *ephemeral // set if the operation is its guard
	implied bool       // creates a missing directory for that operation
}

func (c *Client) prepareSteps(ops []zkconn.Op) ([]step, error) {
	if len(ops) == 0 {
		return nil, zkconn.Named("transaction", "", zkconn.Because(zkconn.ErrInvalidArgument, "it has no operations"))
	}
	steps := make([]step, len(ops))
	for i, op := range ops {
		steps[i].source = i
		err := c.prepare(op, &steps[i])
		if op.Kind == zkconn.OpSetACL && len(ops) > 1 {
			err = zkconn.Because(zkconn.ErrInvalidArgument, "ZooKeeper cannot set an ACL together with other operations")
		}
		if err != nil {
			return nil, &zkconn.Error{Op: op.Kind.String(), Path: op.Path, Index: i, Err: err}
		}
	}
	return steps, nil
}

func (c *Client) prepare(op zkconn.Op, prepared *step) (err error) {
	if op.Node != nil {
		prepared.guard, err = ephemeralOf(op.Node)
		if err == nil {
			prepared.Op = wire.Op{Code: wire.OpCheck, Path: prepared.guard.path, Version: wire.AnyVersion}
		}
		return err
	}
	prepared.Op = wire.Op{Data: op.Data, Version: op.Version, ACL: op.ACL}
	prepared.Path, err = c.config.absolute(op.Path, op.Kind == zkconn.OpCreate && op.Mode.IsSequential())
	if err != nil {
		return err
	}
	if prepared.Data == nil {
		// Some clients fail on null data.
		prepared.Data = []byte{}
	}
	switch op.Kind {
	case zkconn.OpCreate:
		if prepared.ACL == nil {
			prepared.ACL = c.config.ACL
		}
		prepared.Mode, prepared.TTLMillis = op.Mode, op.TTL.Milliseconds()
		prepared.Code, err = createCode(op)
	case zkconn.OpSet:
		prepared.Code = wire.OpSetData
	case zkconn.OpDelete:
		prepared.Code = wire.OpDelete
	case zkconn.OpCheck:
		prepared.Code = wire.OpCheck
	case zkconn.OpSetACL:
		prepared.Code = wire.OpSetACL
	default:
		err = zkconn.Because(zkconn.ErrInvalidArgument, "the operation has no kind")
	}
	return err
}

func createCode(op zkconn.Op) (wire.OpCode, error) {
	var problem string
	switch {
	case isReceipt(zpath.Base(op.Path)):
		problem = "names of this form are reserved for receipts"
	case op.Mode < zkconn.Persistent || op.Mode > zkconn.PersistentSequentialTTL:
		problem = fmt.Sprintf("there is no mode %d", op.Mode)
	case op.Mode.HasTTL() && (op.TTL < time.Millisecond || op.TTL > maxTTL):
		problem = fmt.Sprintf("a TTL must be from 1ms to 34 years, not %v", op.TTL)
	case op.Mode.HasTTL():
		return wire.OpCreateTTL, nil
	case op.TTL != 0:
		problem = "only a persistent node can have a TTL"
	case op.Mode == zkconn.Container:
		return wire.OpCreateContainer, nil
	default:
		return wire.OpCreate, nil
	}
	return 0, zkconn.Because(zkconn.ErrInvalidArgument, "%s", problem)
}
