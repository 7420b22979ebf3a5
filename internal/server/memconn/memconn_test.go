package memconn

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBytesOutliveTheWritersClose(t *testing.T) {
	near, far := Pipe()
	_, err := near.Write([]byte("last words"))
	require.NoError(t, err)
	require.NoError(t, near.Close())

	got, err := io.ReadAll(far)
	require.NoError(t, err)
	require.Equal(t, "last words", string(got))
	_, err = far.Write(got)
	require.ErrorIs(t, err, io.ErrClosedPipe)
	_, err = near.Read(got)
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestBlockedCallsEndOnADeadlineOrAClose(t *testing.T) {
	for want, interrupt := range map[error]func(net.Conn) error{
		net.ErrClosed:          net.Conn.Close,
		os.ErrDeadlineExceeded: func(c net.Conn) error { return c.SetDeadline(time.Now().Add(time.Second)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			near, _ := Pipe()
			_, err := near.Write(make([]byte, window))
			require.NoError(t, err)
			ended := make(chan error, 2)
			for _, call := range []func([]byte) (int, error){near.Read, near.Write} {
				go func() {
					_, err := call(make([]byte, 1))
					ended <- err
				}()
			}
			time.Sleep(time.Hour)
			require.Empty(t, ended)
			require.NoError(t, interrupt(near))
			require.ErrorIs(t, <-ended, want)
			require.ErrorIs(t, <-ended, want)
		})
	}
}

func TestConcurrentWritesDoNotInterleave(t *testing.T) {
	const writers, size = 8, window + 1000
	near, far := Pipe()
	var writing sync.WaitGroup
	defer writing.Wait()
	defer far.Close()
	for i := range byte(writers) {
		writing.Go(func() { _, _ = near.Write(bytes.Repeat([]byte{i}, size)) })
	}
	message := make([]byte, size)
	for range writers {
		_, err := io.ReadFull(far, message)
		require.NoError(t, err)
		require.Equal(t, size, bytes.Count(message, message[:1]))
	}
}
