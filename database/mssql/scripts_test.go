package mssql

import (
	"database/sql"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/scripts"
)

// These tests hold the scripts to rules of SQL Server that Babelfish does not enforce.

func compile(t *testing.T) *statement.Renderer {
	t.Helper()
	renderer, err := statement.Compile(scripts.Files(), syntax(), "")
	require.NoError(t, err)
	return renderer
}

// withRows gives each of a command's lists that many rows.
func withRows(command mappings.Command, rows int) mappings.Command {
	for field, value := range reflect.ValueOf(command).Elem().Fields() {
		if field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() != reflect.Uint8 {
			value.Set(reflect.MakeSlice(field.Type, rows, rows))
		}
	}
	return command
}

func textOf(s statement.Statement) string {
	if len(s.Args) == 0 {
		return s.SQL
	}
	return fmt.Sprint(s.Args[0])
}

func TestNoStatementExceedsTheServersLimits(t *testing.T) {
	renderer := compile(t)
	for _, command := range mappings.Catalogue() {
		for _, s := range renderer.Render(nil, withRows(command, 5000)) {
			require.LessOrEqual(t, len(s.Args), 2100, "parameters of %T", command)
			require.Less(t, strings.Count(textOf(s), "),("), 1000, "rows of %T", command)
		}
	}
}

func TestALongListIsSplitAndPaddedWithoutLoss(t *testing.T) {
	keys := make([]int64, 2500)
	for i := range keys {
		keys[i] = int64(i)
	}
	var sent []int64
	for _, s := range compile(t).Render(nil, &mappings.DeleteDeliveries{Keys: keys}) {
		for _, arg := range s.Args[2:] {
			if key, ok := arg.(int64); ok {
				sent = append(sent, key)
			} else {
				require.Equal(t, sql.NullInt64{}, arg)
			}
		}
	}
	require.Equal(t, keys, sent)
}

func TestBatchesOfAllSizesShareAFewPlans(t *testing.T) {
	renderer, plans := compile(t), map[string]bool{}
	for rows := 1; rows <= 300; rows++ {
		command := &mappings.InsertRecords{Records: make([]mappings.NewRecord, rows)}
		command.Records[0].Body = make([]byte, rows)
		for _, s := range renderer.Render(nil, command) {
			plans[fmt.Sprint(s.Args[:2]...)] = true
		}
	}
	require.Len(t, plans, 9) // 1, 2, 4 … 256 rows
}

func TestBytesAreDeclaredLongEnough(t *testing.T) {
	declare := func(args ...any) any { return bind(statement.Statement{Args: args}).Args[1] }
	require.Equal(t, "@p1 bigint,@p2 nvarchar(4000),@p3 varbinary(8000)", declare(int64(1), "", make([]byte, 8000)))
	require.Equal(t, "@p1 bigint,@p2 varbinary(max)", declare(sql.NullInt64{}, make([]byte, 8001)))
}

// Inside sp_executesql a setting is undone on return, and beginning or ending a transaction is an error.
func TestSessionCommandsArePlainBatches(t *testing.T) {
	for _, command := range []mappings.Command{
		&mappings.Begin{}, &mappings.Tune{}, &mappings.Commit{}, &mappings.Rollback{}, &mappings.BorrowSession{}, &mappings.ReturnSession{},
	} {
		for _, s := range compile(t).Render(nil, command) {
			require.Empty(t, s.Args, "%T", command)
		}
	}
}

func TestNoStatementHasWhatSQLServerRefuses(t *testing.T) {
	refused := regexp.MustCompile(strings.Join([]string{
		`\b(LIMIT|RETURNING|FOR UPDATE|FOR SHARE|ON CONFLICT|TRUE|FALSE)\b|\|\||::`,
		`(UPDATE|DELETE|DELETE FROM|INTO) \w+ WITH \([^)]*(FORCESEEK|INDEX)`, // on the target itself
		`ROWLOCK.*READCOMMITTEDLOCK|READCOMMITTEDLOCK.*ROWLOCK`,
	}, "|"))
	renderer := compile(t)
	for _, command := range mappings.Catalogue() {
		for _, s := range renderer.Render(nil, withRows(command, 1)) {
			text := textOf(s)
			require.NotRegexp(t, refused, text, "%T", command)
			require.Equal(t, strings.Count(text, "READPAST"), strings.Count(text, "READCOMMITTEDLOCK, READPAST"), "%T", command)
		}
	}
}

// A scan would wait for the rows of any open transaction, such as another partition's outbox.
func TestEachReadOfTheBusyTablesSeeks(t *testing.T) {
	renderer := compile(t)
	read := regexp.MustCompile(`(?:FROM|JOIN) restante_(?:messages|deliveries|records|remembered)\b(?: [a-z]+)?\s*(?:WITH \(\w+)?`)
	for _, command := range mappings.Catalogue() {
		for _, s := range renderer.Render(nil, withRows(command, 1)) {
			for _, source := range read.FindAllString(textOf(s), -1) {
				assert.Contains(t, source, "FORCESEEK", "%T", command)
			}
		}
	}
}

// A column that the lane's index lacked would hide each locked delivery from reads.
func TestTheLanesIndexHasAllOfAnEntrysColumns(t *testing.T) {
	script, err := Dialect().Script("", 0)
	require.NoError(t, err)
	versions := regexp.MustCompile(`CREATE INDEX restante_deliveries_lane[^;]*`).FindAllString(script, -1)
	index := versions[len(versions)-1]
	for field := range reflect.TypeFor[mappings.Delivery]().Fields() {
		require.Regexp(t, `\b`+field.Tag.Get("db")+`\b`, index)
	}
}

// After waiting for a lock, Babelfish outputs a row as it was before the wait.
func TestUpdatesOutputOnlyKeys(t *testing.T) {
	renderer, column := compile(t), regexp.MustCompile(`inserted\.\w+`)
	for _, command := range mappings.Catalogue() {
		for _, s := range renderer.Render(nil, withRows(command, 1)) {
			require.Subset(t, []string{"inserted.id", "inserted.seq"}, column.FindAllString(textOf(s), -1), "%T", command)
		}
	}
}

// A read that skipped locked rows, or saw uncommitted ones, would take a queue for empty while
// an open transaction was settling its last delivery. One that waited would stall behind it.
func TestTheLookBeforeARemovalMeetsLockedDeliveries(t *testing.T) {
	look := textOf(compile(t).Render(nil, withRows(&mappings.FindOccupiedQueues{}, 1))[0])
	require.Regexp(t, `restante_deliveries WITH \(FORCESEEK, INDEX \(\w+\), READCOMMITTEDLOCK, NOWAIT\)`, look)
}
