package database_test

import (
	"database/sql"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
)

// surveyed is the queue "q" beside an old snapshot. The test makes its surveys, and other is a second process.
type surveyed struct {
	site
	process
	database.Surveys
	other process
}

func onSurveyed(t *testing.T, test func(*testing.T, surveyed)) {
	t.Helper()
	onSites(t, []string{"postgres", "mariadb", "mysql"}, func(t *testing.T, s site) {
		q := surveyed{site: s, process: s.start(time.Hour), other: s.start(time.Hour)}
		q.use("q")
		q.other.use("q")
		database.TakeOverSurveys(t, q.other.driver, "q")
		q.Surveys = database.TakeOverSurveys(t, q.driver, "q")
		s.begin(sql.LevelRepeatableRead)
		test(t, q)
	})
}

func (p process) send(messages ...storage.Message) {
	p.t.Helper()
	_, err := p.SendMany(p.t.Context(), "q", messages)
	require.NoError(p.t, err)
}

func (p process) take(body string) *storage.Delivery {
	p.t.Helper()
	taken, err := p.Receive(p.t.Context(), "q")
	require.NoError(p.t, err)
	require.Len(p.t, taken, 1, body)
	require.Equal(p.t, body, string(taken[0].Body))
	return taken[0]
}

// churn leaves the dead rows of 200 messages behind the spans.
func (q surveyed) churn() {
	t := q.site.t
	t.Helper()
	const count = 200
	q.send(slices.Repeat([]storage.Message{text("filler")}, count)...)
	for left := count; left > 0; {
		taken, err := q.Receive(t.Context(), "q", storage.Max(left))
		require.NoError(t, err)
		require.NotEmpty(t, taken)
		for _, delivery := range taken {
			require.Equal(t, "filler", string(delivery.Body))
		}
		require.NoError(t, q.Ack(t.Context(), taken...))
		left -= len(taken)
	}
	q.Narrow()
}

func TestASurveyLeavesSpansOnlyWhereDeliveriesAre(t *testing.T) {
	onSurveyed(t, func(t *testing.T, q surveyed) {
		require.NoError(t, q.Start())
		q.send(storage.Message{Body: []byte("low"), Priority: storage.PriorityOf(0)})
		q.churn()
		spans := q.Spans(driver.Ready)
		require.Len(t, spans, 1)
		require.Equal(t, spans[0].First, spans[0].Last)
		require.Empty(t, q.Spans(driver.InFlight))

		require.NoError(t, q.start(time.Hour).take("low").Ack(t.Context()))
		q.Narrow()
		require.Empty(t, q.Spans(driver.Ready))
	})
}

func TestASendThatCommitsLateKeepsItsPlaceInASurveyedQueue(t *testing.T) {
	onSurveyed(t, func(t *testing.T, q surveyed) {
		var open []*sql.Tx
		for i, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelReadCommitted, sql.LevelRepeatableRead} {
			tx := q.begin(level)
			_, err := q.other.Outbox(database.Tx(tx)).Send(t.Context(), "q", text(strconv.Itoa(i)))
			require.NoError(t, err)
			open = append(open, tx)
			require.NoError(t, q.Start()) // so the first began before the surveys
			q.churn()
		}
		for i, tx := range slices.Backward(open) {
			require.NoError(t, tx.Commit())
			q.other.send(text("later"))
			if i == 1 {
				q.Narrow()
			}
			q.take(strconv.Itoa(i))
			q.take("later")
			q.churn()
		}
	})
}

// MariaDB can end a transaction that writes a row which has changed since its snapshot.
func TestASurveyDoesNotHarmACallersTransaction(t *testing.T) {
	onSurveyed(t, func(t *testing.T, q surveyed) {
		require.NoError(t, q.Start())
		conn, err := q.admin.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		if q.engine == "mariadb" {
			_, err = conn.ExecContext(t.Context(), "SET SESSION innodb_snapshot_isolation = ON")
			require.NoError(t, err)
		}
		for _, body := range []string{"first", "second"} {
			tx, err := conn.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
			require.NoError(t, err)
			defer tx.Rollback()
			require.NoError(t, tx.QueryRow("SELECT COUNT(*) FROM restante_schema").Scan(new(int)))
			q.Narrow()
			_, err = q.Outbox(database.Tx(tx)).Send(t.Context(), "q", text(body))
			require.NoError(t, err)
			require.NoError(t, tx.Commit())
		}
		q.expectDrained("q", "first", "second")
	})
}

func TestADeliveryThatReturnsIsFoundInASurveyedQueue(t *testing.T) {
	onSurveyed(t, func(t *testing.T, q surveyed) {
		ctx := t.Context()
		require.NoError(t, q.Start())
		for name, back := range map[string]func(*storage.Delivery) error{
			"released": func(d *storage.Delivery) error { return d.Release(ctx) },
			"lapsed":   func(d *storage.Delivery) error { return d.Extend(ctx, time.Microsecond) },
			"replayed": func(d *storage.Delivery) error {
				require.NoError(t, d.Reject(ctx, "no"))
				_, err := q.other.ReplayAll(ctx, "q")
				return err
			},
		} {
			q.send(text(name))
			old := q.other.take(name)
			q.churn()
			q.send(text("later"))
			require.NoError(t, back(old))
			q.expectDrained("q", name, "later")
		}
	})
}

func TestAKeyKeepsItsOrderInASurveyedQueue(t *testing.T) {
	onSurveyed(t, func(t *testing.T, q surveyed) {
		ctx := t.Context()
		keyed := func(body string, priority int) storage.Message {
			return storage.Message{Key: "k", Body: []byte(body), Priority: storage.PriorityOf(priority)}
		}
		require.NoError(t, q.Start())
		q.send(keyed("1", 5), keyed("2", 5), keyed("4", 5), keyed("5", 5))
		first := q.take("1")
		q.churn()
		require.NoError(t, first.Ack(ctx))
		second := q.other.take("2")
		q.send(keyed("3", 9))
		q.churn()
		tx := q.begin(sql.LevelRepeatableRead)
		require.NoError(t, q.other.Outbox(database.Tx(tx)).Ack(ctx, second))
		q.churn()
		require.NoError(t, tx.Commit())
		q.expectDrained("q", "3", "4", "5")
		q.send(keyed("6", 5))
		q.expectDrained("q", "6")

		q.Review()
		require.Equal(t, span.Whole(driver.Ready), q.Spans(driver.Ready))
		q.Round()
		for _, table := range []string{"restante_holders", "restante_spans", "restante_surveys"} {
			var rows int
			require.NoError(t, q.admin.QueryRow("SELECT COUNT(*) FROM "+table).Scan(&rows))
			require.Zero(t, rows, table)
		}
	})
}

// A plain send has no BEGIN on PostgreSQL, so its snapshot can be older than the start that it waited for.
func TestASendAboveReadCommittedAddsItsSpanUnasked(t *testing.T) {
	s := site{newEmptyDatabase(t, "postgres"), t}
	s.config.DSN += "&default_transaction_isolation=serializable"
	p := s.start(time.Hour)
	p.use("q")
	database.TakeOverSurveys(t, p.driver, "q")
	p.send(text("alone"))
	p.send(text("one of"), text("two"))
	var total int
	require.NoError(t, s.admin.QueryRow("SELECT SUM(total) FROM restante_spans").Scan(&total))
	require.Equal(t, 3, total)
}

func TestSurveysDoNotStartBesideAWriteThatAddsNoSpans(t *testing.T) {
	onSurveyed(t, func(t *testing.T, q surveyed) {
		end := q.BeginWrite()
		require.ErrorIs(t, q.Start(), driver.ErrBusy)
		end()
		require.NoError(t, q.Start())
		q.Narrow()
		q.other.send(text("with a cached key"))
		q.take("with a cached key")
	})
}
