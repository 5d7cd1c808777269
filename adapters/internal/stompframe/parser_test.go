package stompframe

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

const fuzzBody = 300

func parseAll(in io.Reader) (frames []Frame, err error) {
	p := NewParser(in, Unlimited{})
	p.MaxBody = fuzzBody
	for err == nil {
		var f Frame
		if err = p.SkipHeartBeats(); err == nil {
			err = p.Read(&f)
		}
		if err == nil {
			frames = append(frames, f)
		}
	}
	return frames, err
}

func FuzzParser(f *testing.F) {
	for _, seed := range []string{
		"CONNECT\npasscode:a\\b:c\n\n\x00\n\n",
		"SEND\r\ndestination:/queue/a\r\ncontent-length:3\r\n\r\na\x00b\x00SEND\na\\cb:\\n\\\\\\r\na\\cb:2\n\n\x00",
		"SEND\ncontent-length:301\n\n", "SEND\na:\\", "\x00", "ACK\n:\n\n\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		frames, _ := parseAll(bytes.NewReader(input))
		piecemeal, _ := parseAll(iotest.OneByteReader(bytes.NewReader(input)))
		require.Equal(t, frames, piecemeal)
		for _, got := range frames {
			require.LessOrEqual(t, len(got.Body), fuzzBody)
			require.LessOrEqual(t, len(got.Headers), 1000)
		}
	})
}

func FuzzHeadersComeBackAsWritten(f *testing.F) {
	f.Add("a:b", "\r\n\\c\n\nSEND\n")
	f.Add("\\", "\x00\r")
	f.Fuzz(func(t *testing.T, name, value string) {
		if name == "" || name == "content-length" || len(name)+len(value) > 16<<10 {
			t.Skip()
		}
		frames, err := parseAll(bytes.NewReader(AppendBody(Version12.AppendHeader([]byte("MESSAGE\n"), name, value), nil)))
		require.ErrorIs(t, err, io.EOF)
		withoutNUL := strings.NewReplacer("\x00", "\uFFFD").Replace
		require.Equal(t, []Frame{{Command: "MESSAGE", Headers: []Header{{withoutNUL(name), withoutNUL(value)}}}}, frames)
	})
}

func TestBareNULsStayInTheirFrame(t *testing.T) {
	p := NewParser(strings.NewReader("MESSAGE\na:\x00\n\nb\x00c\x00\x00\nRECEIPT\n\n\x00\n"), Unlimited{})
	p.BareNULs, p.MaxBody = true, fuzzBody
	for _, want := range []Frame{{"MESSAGE", []Header{{"a", "\x00"}}, []byte("b\x00c\x00")}, {Command: "RECEIPT"}} {
		var f Frame
		require.NoError(t, p.SkipHeartBeats())
		require.NoError(t, p.Read(&f))
		require.Equal(t, want, f)
	}
}
