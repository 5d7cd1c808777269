package setup

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/internal/dialects"
	"github.com/restante-mq/restante/storage"
)

// With these variables the test program is a child.
const (
	childEngine = "RESTANTE_SETUP_CHILD_ENGINE"
	childDSN    = "RESTANTE_SETUP_CHILD_DSN"
)

// child says that it is ready, and once its input has ended opens a store and sends one message.
func child(e engine, dsn string) error {
	fmt.Println()
	if _, err := io.ReadAll(os.Stdin); err != nil {
		return err
	}
	ctx := context.Background()
	dialect := dialects.Of(e)
	store, err := storage.Open(ctx, dialect.Open, dsn, quietOptions())
	if err != nil {
		return err
	}
	if _, err := store.Send(ctx, queue, storage.Message{}); err != nil {
		return err
	}
	return store.Close()
}

func TestEightProcessesOpenAnEmptyDatabaseTogether(t *testing.T) {
	on(t, everywhere, func(s *site) {
		program, err := os.Executable()
		s.must.NoError(err)
		gate, opener, err := os.Pipe()
		s.must.NoError(err)
		defer gate.Close()
		defer opener.Close()
		children := make([]*exec.Cmd, 8)
		for i := range children {
			c := exec.CommandContext(s.ctx, program)
			c.Env = append(os.Environ(), childEngine+"="+string(s.engine), childDSN+"="+s.dsn)
			c.Stdin, c.Stderr, children[i] = gate, &strings.Builder{}, c
			ready, err := c.StdoutPipe()
			s.must.NoError(err)
			s.must.NoError(c.Start())
			_, err = ready.Read(make([]byte, 1))
			s.must.NoError(err)
		}
		s.must.NoError(opener.Close())
		for _, c := range children {
			s.must.NoError(c.Wait(), c.Stderr)
		}

		s.must.Equal(s.status().Latest, s.number("SELECT COUNT(*) FROM restante_schema"))
		s.must.Equal(1, s.number("SELECT COUNT(*) FROM restante_partitions"))
		stats, err := s.open().Stats(s.ctx)
		s.must.NoError(err)
		s.must.Len(stats, 1)
		stats[0].Bytes, stats[0].Oldest = 0, 0
		s.must.Equal(storage.QueueStats{Name: queue, Ready: len(children)}, stats[0])
	})
}

func TestOpeningACurrentDatabaseRunsNoDDLAndTakesNoLock(t *testing.T) {
	on(t, installable, func(s *site) {
		s.chooseSchema()
		tap, through := s.tapped()
		s.must.NoError(through.open().Close())
		s.must.Regexp("CREATE TABLE", tap.sent())
		s.must.Regexp("try_advisory|GET_LOCK", tap.sent())

		tap, through = s.tapped()
		through.open()
		_, err := s.dialect.Migrate(s.ctx, through.config())
		s.must.NoError(err)
		s.must.NotRegexp("CREATE |ALTER |DROP |INSERT |try_advisory|GET_LOCK", tap.sent())
	})
}

func TestACurrentSQLiteFileOpensWhileAnotherHoldsItsWriteLock(t *testing.T) {
	on(t, []engine{onSQLite}, func(s *site) {
		s.must.NoError(s.open().Close())
		tx, err := s.db().BeginTx(s.ctx, nil)
		s.must.NoError(err)
		defer tx.Rollback()
		_, err = tx.ExecContext(s.ctx, "CREATE TABLE orders (id INT)")
		s.must.NoError(err)
		s.open()
	})
}

func TestAProcessThatDiesWhileMigratingLetsTheNextOneIn(t *testing.T) {
	on(t, installable, func(s *site) {
		proxy, through := faultproxy.StartURL(s, s.dsn)
		stalled := proxy.StallBefore(faultproxy.Contains("restante_deliveries (")) // its CREATE TABLE
		opening := func(at *site) <-chan error {
			opened := make(chan error, 1)
			go func() {
				_, err := at.tryOpenWith(s.dialect.Open)
				opened <- err
			}()
			return opened
		}
		first := opening(s.at(through))
		receiveFrom(s, stalled)

		tap, watched := s.tapped()
		next := opening(watched)
		fixture.Until(s.T, "the next one asks for the lock", func() bool {
			return strings.Contains(tap.sent(), "advisory") || strings.Contains(tap.sent(), "GET_LOCK")
		})
		s.must.NotContains(tap.sent(), "CREATE ")
		proxy.Close()
		s.must.ErrorIs(receiveFrom(s, first), storage.ErrUnavailable)
		s.must.NoError(receiveFrom(s, next))
		s.options.SkipMigrations = true
		s.roundTrip(s.open())
	})
}
