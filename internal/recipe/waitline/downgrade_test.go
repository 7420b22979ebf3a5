package waitline

import (
	"iter"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes/internal/recipe/args"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func TestADowngradeInsideOneScanOfAListingLetsNoWriterIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := zkrecipestest.Connect(t)
		writer := Line{Place: args.Place{Conn: client, Dir: "/rw"}, Marker: Writer}
		reader := Line{Place: args.Place{Conn: client, Dir: "/rw"}, Marker: Reader}
		write, err := writer.Acquire(t.Context())
		require.NoError(t, err)

		var read *Hold
		downgrade := sync.OnceFunc(func() {
			read, err = reader.Downgrade(t.Context(), write)
			assert.NoError(t, err)
		})
		rival := writer
		rival.Rule = func(ahead iter.Seq[*Entry]) Decision {
			downgrade()
			return Decision{Blocker: Nearest(ahead, nil)}
		}
		granted := zktest.Go(func() error {
			_, err := rival.Acquire(t.Context())
			return err
		})
		synctest.Wait()
		require.Empty(t, granted, "a writer beside the reader")
		require.NoError(t, read.Release(t.Context()))
		require.NoError(t, <-granted)
	})
}
