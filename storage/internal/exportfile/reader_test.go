package exportfile

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

func TestNoByteOfALineIsSearchedTwice(t *testing.T) {
	split := splitLines()
	data := []byte("a long line\nnext")
	advance, _, err := split(data[:6], false)
	require.NoError(t, err)
	require.Zero(t, advance)

	data[1] = '\n' // which a second search would find
	advance, _, err = split(data, false)
	require.NoError(t, err)
	require.Equal(t, len("a long line\n"), advance)
}

func TestLinesAreTheSameHoweverTheyArrive(t *testing.T) {
	const text = "one\r\n\n two \nthree"
	for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text)), iotest.DataErrReader(strings.NewReader(text))} {
		r := NewReader(in, 100)
		for _, want := range []string{"one", "two", "three"} {
			got, err := r.text()
			require.NoError(t, err)
			require.Equal(t, want, string(got))
		}
		_, err := r.text()
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, 4, r.Number)
	}
}

func TestALineOverTheLimitIsNotReadToItsEnd(t *testing.T) {
	const longest = 1000
	in := strings.NewReader(strings.Repeat("x", 10*longest))
	_, err := NewReader(iotest.OneByteReader(in), longest).Header()
	require.ErrorIs(t, err, driver.ErrTooLarge)
	require.Equal(t, 9*longest, in.Len())
}
