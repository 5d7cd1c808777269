package stomp

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

const fuzzBody = 300

func parseAll(in io.Reader) (frames []frame, err error) {
	p := newParser(in, unlimited{})
	p.maxBody = fuzzBody
	for err == nil {
		var f frame
		if err = p.skipHeartBeats(); err == nil {
			err = p.read(&f)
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
		"SEND\npriority:12\nexpires:-1\ntimestamp:9223372036854775807\nAMQ_SCHEDULED_DELAY:5\n\ntext\x00",
		"SEND\ncontent-length:301\n\n", "SEND\na:\\", "\x00", "ACK\n:\n\n\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		frames, _ := parseAll(bytes.NewReader(input))
		piecemeal, _ := parseAll(iotest.OneByteReader(bytes.NewReader(input)))
		require.Equal(t, frames, piecemeal)
		for _, got := range frames {
			require.LessOrEqual(t, len(got.body), fuzzBody)
			require.LessOrEqual(t, len(got.headers), maxHeaders)
			if m, err := messageOf(&got); err == nil {
				require.GreaterOrEqual(t, min(m.TTL, m.Delay), 0*m.TTL)
			}
		}
	})
}

func FuzzHeadersComeBackAsWritten(f *testing.F) {
	f.Add("a:b", "\r\n\\c\n\nSEND\n")
	f.Add("\\", "\x00\r")
	f.Fuzz(func(t *testing.T, name, value string) {
		if name == "" || name == "content-length" || strings.HasPrefix(name, "JMS") || len(name)+len(value) > maxHead/4 {
			t.Skip()
		}
		frames, err := parseAll(bytes.NewReader(appendBody(version12.appendHeader([]byte("MESSAGE\n"), name, value), nil)))
		require.ErrorIs(t, err, io.EOF)
		withoutNUL := strings.NewReplacer("\x00", "\uFFFD").Replace
		require.Equal(t, []frame{{command: "MESSAGE", headers: []header{{withoutNUL(name), withoutNUL(value)}}}}, frames)
	})
}
