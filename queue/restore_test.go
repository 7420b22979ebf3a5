package queue_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/queue"
)

func (w world) children(path string) []string {
	results, err := w.operator.Read(w.Context(), zkrecipes.ChildrenQuery(path))
	require.NoError(w, err)
	return results[0].Children
}

func (w world) edit(ops ...zkrecipes.Op) {
	_, err := w.operator.Write(w.Context(), zkrecipes.Txn{Ops: ops})
	require.NoError(w, err)
}

func TestAClaimThatARestoreMadePersistentHoldsUpNoItem(t *testing.T) {
	for _, waits := range []bool{false, true} {
		simulate(t, func(w world) {
			put(w, w.queue, "restored", "claimed")
			w.edit(zkrecipes.CreateOp(firstItem+"/claim", nil))
			claimed := take(w.T, w.queue)
			q := open(w.connect(roundTrip))
			get := q.TryTake
			if waits {
				get = q.Take
			}
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			defer cancel()
			d, err := get(ctx)
			require.NoError(w, err)
			assert.Equal(w, "restored", d.Value)
			require.NoError(w, d.Ack(ctx))
			require.NoError(w, claimed.Ack(ctx))
		})
	}
}

func TestIdleConsumersDoNotWaitBehindRestoredOnes(t *testing.T) {
	simulate(t, func(w world) {
		for range 20 {
			w.edit(zkrecipes.CreateOp(path+"/idle/lock-restored-", nil, zkrecipes.WithMode(zkrecipes.PersistentSequential), zkrecipes.WithParents()))
		}
		handle, handled := countTo(1)
		w.consume(w.connect(roundTrip), handle)
		time.Sleep(time.Second)
		put(w, w.queue, "x")
		assert.Less(w, w.timeUntil(handled), 100*time.Millisecond)
	})
}

func TestAConsumerThatIsSentToADeletedQueueGoesOn(t *testing.T) {
	simulate(t, func(w world) {
		handle, handled := countTo(1)
		for range 2 {
			w.consume(w.connect(roundTrip), handle)
			time.Sleep(100 * time.Millisecond)
		}
		for _, name := range w.children(path + "/idle") {
			w.edit(zkrecipes.SetOp(path+"/idle/"+name, []byte("/000000000000/0000000000"), zkrecipes.AnyVersion))
		}
		time.Sleep(100 * time.Millisecond)
		put(w, w.queue, "x")
		zktest.Receive(w, handled)
	})
}

func TestAnEditedSegmentIsRemovedLikeTheOthers(t *testing.T) {
	simulate(t, func(w world) {
		for segment := range 4 {
			put(w, open(w.operator), "x")
			require.NoError(w, w.operator.Server.SetSequence(fmt.Sprintf("%s/items/%012d", path, segment), 1000))
		}
		w.edit(zkrecipes.SetOp(path+"/items/000000000000", nil, zkrecipes.AnyVersion))
		for range 4 {
			require.NoError(w, take(w.T, w.queue).Ack(w.Context()))
		}
		_, err := w.queue.TryTake(w.Context())
		require.ErrorIs(w, err, queue.ErrEmpty)
		assert.Len(w, w.children(path+"/items"), 2, "the id and the last segment")
	})
}
