package database_test

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	mysqldriver "github.com/go-sql-driver/mysql"
	mssqldriver "github.com/microsoft/go-mssqldb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/mssql"
	"github.com/restante-mq/restante/database/mysql"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/storage"
)

func TestACommandIsPrintedWithItsSchemaAndParameters(t *testing.T) {
	for _, c := range []struct {
		dialect      *database.Dialect
		name, schema string
		want         string
	}{
		{postgres.Dialect(), "DiscardQueues", "", "-- $1: keys (array of integers)\nDELETE FROM \"public\".restante_queues WHERE id = ANY($1);\n"},
		{
			mysql.Dialect(), "discardqueues", "post",
			"-- ?1: keys, element 1 (integer)\n-- ?2: keys, element 2 (integer)\nDELETE FROM `post`.restante_queues WHERE id IN (?,?);\n",
		},
		{
			mssql.Dialect(), "ADDSUBSCRIPTION", "",
			"-- @p1: queue (integer)\n-- @p2: pattern (bytes)\n-- @p3: selector (bytes)\n" +
				"INSERT INTO [dbo].restante_subscriptions (queue_id, pattern, selector) VALUES (@p1, @p2, @p3);\n",
		},
		{mysql.Dialect(), "notify", "", "-- MySQL runs no statement for Notify.\n"},
		{mysql.Dialect(), "CreateSchema", "", "-- MySQL runs no statement for CreateSchema.\n"},
	} {
		text, err := c.dialect.CommandSQL(c.name, c.schema, false)
		require.NoError(t, err)
		assert.Equal(t, c.want, text)
	}
}

func TestACommandThatCannotBePrintedIsRefused(t *testing.T) {
	_, err := mysql.Dialect().CommandSQL("Missing", "", false)
	assert.ErrorIs(t, err, storage.ErrNotFound)
	_, err = mysql.Dialect().CommandSQL("Begin", "two words", false)
	assert.ErrorIs(t, err, storage.ErrInvalid)
	_, err = mysql.Dialect().CommandSQL("Begin", "", true)
	assert.ErrorIs(t, err, storage.ErrInvalid)
}

// storeCommands leaves out those for Zongsoft's table, which integration/zeromq runs.
func storeCommands() []string {
	return slices.DeleteFunc(database.Commands(), func(name string) bool { return strings.Contains(name, "Zongsoft") })
}

// prepare has the engine check a statement's syntax, tables and columns.
func (db emptyDatabase) prepare(t *testing.T, statement string, parameters int) error {
	t.Helper()
	if db.engine == "sqlite" { // its driver prepares nothing until it runs it
		_, err := db.admin.ExecContext(t.Context(), "EXPLAIN "+statement, make([]any, parameters)...)
		return err
	}
	prepared, err := db.admin.PrepareContext(t.Context(), statement)
	const notPreparable = 1295 // such as SAVEPOINT
	if refusal, ok := errors.AsType[*mysqldriver.MySQLError](err); ok && refusal.Number == notPreparable {
		return nil
	} else if err != nil {
		return err
	}
	return prepared.Close()
}

func TestEachPrintedStatementPrepares(t *testing.T) {
	comment := regexp.MustCompile(`(?m)^-- .*\n`)
	for _, engine := range []string{"sqlite", "postgres", "citus", "mariadb", "mysql"} {
		t.Run(engine, func(t *testing.T) {
			db := newEmptyDatabase(t, engine)
			_, err := db.dialect.Migrate(t.Context(), db.config)
			require.NoError(t, err)
			for _, name := range storeCommands() {
				if name == "ReadPlacement" && engine == "postgres" { // it reads the catalogs of Citus
					continue
				}
				text, err := db.dialect.CommandSQL(name, db.config.Schema, engine == "citus")
				require.NoError(t, err)
				if engine == "mariadb" { // the driver does this for a server before 11.1
					text = strings.ReplaceAll(text, "transaction_isolation", "tx_isolation")
				}
				for printed := range strings.SplitSeq(text, "\n\n") {
					if statement := strings.TrimSuffix(strings.TrimSpace(comment.ReplaceAllString(printed, "")), ";"); statement != "" {
						assert.NoError(t, db.prepare(t, statement, len(comment.FindAllString(printed, -1))), "%s:\n%s", name, printed)
					}
				}
			}
		})
	}
}

// SQL Server's driver prepares nothing, so the statements are run, with made-up arguments.
func TestSQLServerRunsEachPrintedStatement(t *testing.T) {
	parameter := regexp.MustCompile(`(?m)^-- @p\d+: .* \((\w+)\)\n`)
	ctx, db := t.Context(), newEmptyDatabase(t, "mssql")
	_, err := db.dialect.Migrate(ctx, db.config)
	require.NoError(t, err)
	conn, err := db.admin.Conn(ctx)
	require.NoError(t, err)
	defer conn.Close()
	for _, name := range storeCommands() {
		text, err := db.dialect.CommandSQL(name, db.config.Schema, false)
		require.NoError(t, err)
		if name != "Begin" && !strings.HasSuffix(name, "Session") {
			_, err = conn.ExecContext(ctx, "BEGIN TRANSACTION SAVE TRANSACTION r1")
			require.NoError(t, err)
		}
		for printed := range strings.SplitSeq(text, "\n\n") {
			var args []any
			for i, match := range parameter.FindAllStringSubmatch(printed, -1) {
				args = append(args, map[string]any{"integer": i + 1, "bytes": []byte{byte(i + 1)}, "text": "1"}[match[1]])
			}
			_, err := conn.ExecContext(ctx, printed, args...)
			// The arguments may clash with a row, find none, or fail one of the scripts' own checks.
			const duplicateKey, duplicateInIndex, missingValue, lostRace = 2627, 2601, 515, 51205
			if refusal, ok := errors.AsType[mssqldriver.Error](err); ok &&
				(refusal.Number == duplicateKey || refusal.Number == duplicateInIndex || refusal.Number == missingValue || refusal.Number == lostRace) {
				break
			}
			assert.NoError(t, err, "%s:\n%s", name, printed)
		}
		_, err = conn.ExecContext(ctx, "IF @@TRANCOUNT > 0 ROLLBACK")
		require.NoError(t, err)
	}
}
