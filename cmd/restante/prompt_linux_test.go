package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// promptWatcher is a standard error that reacts to a question.
type promptWatcher struct {
	text  strings.Builder
	asked func()
}

func (w *promptWatcher) Write(p []byte) (int, error) {
	if strings.HasSuffix(string(p), "[y/N] ") {
		w.asked()
	}
	return w.text.Write(p)
}

// agree runs a command on a terminal, and calls meanwhile between its question and the answer. It returns what the command said.
func (s scratch) agree(command string, meanwhile func()) string {
	s.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(s, err)
	defer keyboard.Close()
	require.NoError(s, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(s, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(s, err)
	defer terminal.Close()

	said := &promptWatcher{asked: func() {
		meanwhile()
		_, err := keyboard.WriteString("y\n")
		require.NoError(s, err)
	}}
	code := run(s.Context(), append([]string{"--dsn", s.dsn()}, strings.Fields(command)...), terminal, said, said)
	require.Zero(s, code, said.text.String())
	return said.text.String()
}

func TestAPromptGivesTheCountAndSparesWhatCameSince(t *testing.T) {
	for command, want := range map[string]struct {
		question    string
		ready, dead int
	}{
		"purge q":      {"Delete 2 messages in", 1, 2},
		"dead purge q": {"Delete 1 dead letter in", 3, 1},
		"delete q":     {"with 2 messages and 1 dead letter?", 1, 1},
	} {
		t.Run(command, func(t *testing.T) {
			s := newScratch(t)
			s.do("policy", "q", "--max-attempts", "1")
			addOneOfEach := func() {
				s.do("send", "q", "dies", "--priority", "9")
				s.try("", "receive", "q", "--max", "1", "--exec", "false")
				s.do("send", "q", "waits")
			}
			addOneOfEach()
			s.do("send", "q", "waits too")
			require.Contains(t, s.agree(command, addOneOfEach), want.question)
			left := s.counts("q")
			require.Equal(t, []int{want.ready, want.dead}, []int{left.Ready, left.Dead})
		})
	}
}

func TestAPurgeOfNothingAsksNothing(t *testing.T) {
	s := newScratch(t)
	s.do("subscribe", "q", "news")
	for _, command := range []string{"purge q", "dead purge q", "purge unknown", "dead purge unknown"} {
		require.Contains(t, s.agree(command, func() { t.Error(command, "asked") }), "Deleted 0")
	}
}
