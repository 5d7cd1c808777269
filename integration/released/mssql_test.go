package released

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/mssql"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage/memory"
)

// SQL Server has no fixture of its own, so its first tables are given the rows of SQLite's.
func TestTheFirstFormatOpensWholeOnSQLServer(t *testing.T) {
	p := place{opener: mssql.Open, dsn: testserver.Shared(t, testserver.MSSQL).NewDatabase(t)}
	target := testserver.OpenDB(t, p.dsn)
	all, later := fixture.Must(mssql.Dialect().Script("", 0)), fixture.Must(mssql.Dialect().Script("", 1))
	require.NoError(t, fixture.ErrorOf(target.ExecContext(t.Context(), strings.TrimSuffix(all, later))))

	sample := inFolder(t, sqlite.Open, "store.db")
	sample.load(fixture.Must(os.ReadFile("testdata/1/sqlite.zip")))
	source := fixture.Must(sql.Open("sqlite", sample.dsn))
	defer source.Close()
	for _, table := range []string{"partitions", "queues", "messages", "deliveries", "records"} {
		copyRows(t, source, target, "restante_"+table, "SET IDENTITY_INSERT %[1]s ON %[2]s SET IDENTITY_INSERT %[1]s OFF")
	}
	for _, table := range []string{"fences", "subscriptions", "remembered"} {
		copyRows(t, source, target, "restante_"+table, "%[2]s")
	}

	model := place{opener: memory.Open}.open(t)
	fill(t, model)
	store := p.open(t)
	require.Equal(t, contentsOf(t, model), contentsOf(t, store))
	requireCarriesOn(t, store)
}

// copyRows runs a batch for each row. Its format is given the table and the insert.
func copyRows(t *testing.T, source, target *sql.DB, table, format string) {
	rows := fixture.Must(source.QueryContext(t.Context(), "SELECT * FROM "+table))
	defer rows.Close()
	columns := fixture.Must(rows.Columns())
	values, pointers, placeholders := make([]any, len(columns)), make([]any, len(columns)), make([]string, len(columns))
	for i := range columns {
		pointers[i], placeholders[i] = &values[i], fmt.Sprintf("@p%d", i+1)
	}
	insert := fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, strings.Join(columns, ", "), strings.Join(placeholders, ", "))
	for rows.Next() {
		require.NoError(t, rows.Scan(pointers...))
		for i, value := range values {
			if bytes, ok := value.([]byte); ok {
				values[i] = append([]byte{}, bytes...) // SQLite gives nil for none
			}
		}
		require.NoError(t, fixture.ErrorOf(target.ExecContext(t.Context(), fmt.Sprintf(format, table, insert), values...)))
	}
	require.NoError(t, rows.Err())
}
