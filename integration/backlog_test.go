package integration

import (
	"database/sql"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/internal/sqlitedisk"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/storagetest"
)

// quickToFill leaves out MySQL except in a large run. It takes the longest, and shares its scripts with MariaDB.
func quickToFill(engines []engine) []engine {
	return slices.DeleteFunc(slices.Clone(engines), func(e engine) bool { return e == onMySQL && !fixture.Large() })
}

func TestABacklogIsSweptAndDrainedUnderAHeapCap(t *testing.T) {
	on(t, quickToFill(everywhere), func(s *site) {
		const heapCap = 16 << 20
		half := sized(8_000, 500_000)
		bodySize := max(64, 3*heapCap/2/half) // so that neither half would fit
		s.fill(half, "expired", bodySize)
		s.fill(half, "ready", bodySize)

		w := s.start("drain")
		var swept, received, heap int
		_, err := fmt.Sscan(w.line(), &swept, &received, &heap)
		s.must.NoError(err)
		w.finish()
		s.must.Equal([]int{half, half}, []int{swept, received})
		s.must.Less(heap, heapCap)
		s.Logf("%d messages, %.1f MiB of heap", 2*half, float64(heap)/(1<<20))
		s.requireNothingStored()
	})
}

// metered is a database whose work can be counted: in pages, or on MySQL and MariaDB in rows.
type metered struct {
	*site
	disk *sqlitedisk.Disk
}

func meter(s *site) metered {
	if s.engine == onSQLite {
		disk := sqlitedisk.New(s)
		return metered{site: s.at(disk.Path()), disk: disk}
	}
	if s.engine == onPostgres {
		s.exec("CREATE EXTENSION pg_stat_statements")
	}
	return metered{site: s}
}

func (m metered) work() int {
	switch m.engine {
	case onSQLite:
		return m.disk.Reads()
	case onPostgres:
		return m.number("SELECT CAST(SUM(shared_blks_hit + shared_blks_read) AS bigint) FROM pg_stat_statements")
	default:
		table := "performance_schema.global_status"
		if m.engine == onMariaDB {
			table = "information_schema.global_status"
		}
		return m.number("SELECT CAST(SUM(variable_value) AS SIGNED) FROM " + table +
			" WHERE LOWER(variable_name) IN ('handler_read_key', 'handler_read_next', 'handler_read_prev', 'handler_read_rnd_next'," +
			" 'handler_icp_attempts')")
	}
}

// cost is the least work in which a new store polls, receives and acknowledges.
// The first tries pay for what is amortised.
func (m metered) cost() int {
	least := -1
	for range 3 {
		s := m.site
		if s.engine == onPostgres { // where an index keeps the entries of changed rows until then
			m.vacuum()
		}
		if m.disk != nil {
			s = m.at(m.disk.DSN())
		}
		store, engine := s.openWithDriver()
		_, err := store.Send(s.ctx, queue, storage.Message{Priority: storage.PriorityOf(0)})
		s.must.NoError(err)
		before := m.work()
		_, err = engine.Heads(s.ctx, nil)
		s.must.NoError(err)
		taken, err := store.Receive(s.ctx, queue, storage.Lease(time.Hour))
		s.must.NoError(err)
		s.must.Len(taken, 1)
		s.must.NoError(taken[0].Ack(s.ctx))
		if spent := m.work() - before; least < 0 || spent < least {
			least = spent
		}
		s.must.NoError(store.Close())
	}
	return least
}

// vacuum does what the server would do by itself about deleted rows.
func (s *site) vacuum() {
	switch s.engine {
	case onSQLite:
	case onPostgres:
		s.exec("VACUUM restante_messages, restante_deliveries, restante_holders, restante_queues")
	default:
		s.await("deleted rows are purged", func() bool {
			return s.number("SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rseg_history_len'") == 0
		})
	}
}

func TestAReceiveCostsTheSameBehindAnyBacklog(t *testing.T) {
	onPrivate(t, quickToFill(installable), func(s *site) {
		m := meter(s)
		m.fill(1000, "delayed", 0)
		base := m.cost()
		s.must.Positive(base)
		// The ready ones come last, so that a receive has to get past all the others.
		for _, state := range []string{"delayed", "leased", "dead", "expired", "ready"} {
			count := sized(10_000, 1_000_000)
			m.fill(count, state, 0)
			if state == "expired" { // each receive sets some aside
				store := m.open()
				for range count / storage.MaxReceive {
					s.must.Empty(s.drain(store, queue))
				}
				s.must.NoError(store.Close())
			}
			cost := m.cost()
			s.Logf("%s: %d, from %d", state, cost, base)
			s.must.LessOrEqual(cost, 3*base, state)
		}
	})
}

func TestTheDatabasesWorkDoesNotGrowWithTheBacklog(t *testing.T) {
	onPrivate(t, installable, func(s *site) {
		m := meter(s)
		database := storagetest.Database{Open: s.dialect.Open, DSN: m.dsn, Work: m.work, Vacuum: m.vacuum}
		if m.disk != nil {
			database.DSN = m.disk.DSN()
		}
		storagetest.RunBounded(s.T, database)
	})
}

// Only on PostgreSQL does the meter count the rows that an old snapshot keeps.
func TestAReceiveRecoversFromAnOldSnapshot(t *testing.T) {
	onPrivate(t, []engine{onPostgres}, func(s *site) {
		m := meter(s)
		m.fill(1000, "delayed", 0)
		base := m.cost()

		snapshot, err := s.db().BeginTx(s.ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		s.must.NoError(err)
		defer snapshot.Rollback()
		_, err = snapshot.ExecContext(s.ctx, "SELECT COUNT(*) FROM restante_queues")
		s.must.NoError(err)
		m.fill(sized(10_000, 100_000), "acknowledged", 0)
		held := m.cost()

		s.must.NoError(snapshot.Rollback())
		recovered := m.cost()
		s.Logf("%d pages at first, %d under the snapshot, %d after it", base, held, recovered)
		s.must.LessOrEqual(recovered, 2*base)
	})
}

// diskUse is the size of the files that hold messages and deliveries.
func (s *site) diskUse() int {
	switch s.engine {
	case onSQLite:
		info, err := os.Stat(s.dsn) // the log goes when the last store closes
		s.must.NoError(err)
		return int(info.Size())
	case onPostgres:
		return s.number("SELECT pg_total_relation_size('restante_messages') + pg_total_relation_size('restante_deliveries')")
	default:
		table := "innodb_tablespaces"
		if s.engine == onMariaDB {
			table = "innodb_sys_tablespaces"
		}
		return s.number(fmt.Sprintf("SELECT SUM(file_size) FROM information_schema.%s WHERE name LIKE '%s/%%'", table, s.databaseName()))
	}
}

func TestStragglersAmongHeavyTrafficPinNoSpace(t *testing.T) {
	onPrivate(t, quickToFill(installable), func(s *site) {
		const count, bodySize = 1000, 8 << 10
		rounds := sized(6, 60)
		var sizes []int
		for range rounds {
			s.fill(1, "ready", bodySize)
			s.fill(count, "acknowledged", bodySize)
			s.vacuum()
			sizes = append(sizes, s.diskUse())
		}
		s.Log("bytes after each round:", sizes)
		s.must.Less(sizes[rounds-1]-sizes[0], 2*count*bodySize)
		s.must.Len(s.drain(s.open(), queue), rounds)
	})
}
