package driver

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/wire"
)

func TestAnUploadThatIsRefusedOutOfTurnIsForgotten(t *testing.T) {
	var link Link
	large := wire.Op{Code: wire.OpSetData, Path: "/n", Data: make([]byte, uploadSize)}
	require.True(t, link.noteUploads(slices.Concat(request(FirstXid, large), request(FirstXid+1, large))))
	link.noteReply(FirstXid + 1)
	link.noteReply(FirstXid)
	require.Empty(t, link.traffic.uploads)
}
