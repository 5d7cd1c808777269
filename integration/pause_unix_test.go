//go:build unix

package integration

import (
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/restante-mq/restante/storage"
)

// pause returns once the process has stopped.
func (w *worker) pause() {
	s := w.site
	if s.engine == onSQLite { // stopped inside a write, it would keep the file's one write lock
		tx, err := s.db().BeginTx(s.ctx, nil)
		s.must.NoError(err)
		defer tx.Rollback()
	}
	s.must.NoError(w.cmd.Process.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(w.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	s.must.NoError(err)
}

func TestAProcessPausedPastItsLeaseHasItsWritesRefused(t *testing.T) {
	on(t, everywhere, func(s *site) {
		successor := s.open()
		former := s.start("hold", 500*time.Millisecond)
		token, err := strconv.ParseInt(former.line(), 10, 64)
		s.must.NoError(err)
		former.pause()

		lock, err := successor.Lock(s.ctx, storage.LockOptions{Lease: 24 * time.Hour})
		s.must.NoError(err)
		s.must.Greater(lock.Token(), token)

		former.cue()
		s.must.NoError(former.cmd.Process.Signal(syscall.SIGCONT))
		former.expect("refused")
		former.expect("refused")
		former.finish()
		s.requireNothingStored()
		s.requireDelivery(successor)
	})
}
