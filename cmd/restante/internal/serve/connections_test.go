package serve

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

// pipeListener accepts what it is sent, and fails once for each nil.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	conn, open := <-l
	if !open {
		return nil, net.ErrClosed
	}
	if conn == nil {
		return nil, errors.New("too many open files")
	}
	return conn, nil
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return nil }

func (l pipeListener) dial() net.Conn {
	client, server := net.Pipe()
	l <- server
	return client
}

func TestAFailedAcceptPassesAndASilentClientIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		listener, ended := make(pipeListener), make(chan error, 1)
		c := accept(t.Context(), listener, quietLogger(&out), func(conn net.Conn) error {
			_, err := conn.Read(make([]byte, 1))
			ended <- err
			return err
		})
		listener <- nil
		_, err := listener.dial().Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		require.ErrorIs(t, <-ended, os.ErrDeadlineExceeded)
		c.close(func() {})
		require.Equal(t, "warning: cannot accept a connection; will keep trying\n  error: too many open files\n", out.String())
	})
}

func TestClosingCutsAClientThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, ended := make(pipeListener), make(chan error)
		c := accept(t.Context(), listener, quietLogger(new(strings.Builder)), func(conn net.Conn) error {
			_, err := conn.Write([]byte("never read"))
			ended <- err
			return nil
		})
		listener.dial()
		c.close(func() { require.ErrorIs(t, <-ended, io.ErrClosedPipe) })
	})
}
