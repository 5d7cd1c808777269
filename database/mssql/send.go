package mssql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
)

// pipelineLocks has a pool send the commit in one round trip with any row lock that a standby needs. The server
// never ends an idle transaction, so a leader that was paused between the two would keep its successor out.
func pipelineLocks(pool *engine.SQLPool) *engine.SQLPool {
	pool.Pipeline = sendPipeline
	pool.StartsPipeline = func(first mappings.Command) bool {
		switch first.(type) {
		case *mappings.HoldFence, *mappings.WriteLock, *mappings.WriteSubscriptionsVersion:
			return true
		default:
			return false
		}
	}
	return pool
}

// sendPipeline writes the arguments as literals, since statements with parameters run as a procedure, in which a
// commit is error 266. It wraps them in TRY, since most errors would not stop the statements that follow.
func sendPipeline(ctx context.Context, conn *sql.Conn, statements []statement.Statement) error {
	var text strings.Builder
	text.WriteString("BEGIN TRY\n")
	for _, s := range statements {
		if len(s.Args) > 0 {
			text.WriteString("EXEC ")
		}
		text.WriteString(s.SQL)
		for i, arg := range s.Args {
			if i > 0 {
				text.WriteByte(',')
			}
			text.WriteString(" " + literal(arg))
		}
		text.WriteString(";\n")
	}
	text.WriteString("END TRY BEGIN CATCH THROW; END CATCH")
	return engine.SendScript(ctx, conn, statements, text.String())
}

// literal never meets text from a user, since names travel as bytes.
func literal(arg any) string {
	switch arg := arg.(type) {
	case []byte:
		if arg == nil {
			return "NULL"
		}
		return fmt.Sprintf("0x%x", arg)
	case string:
		return "N'" + strings.ReplaceAll(arg, "'", "''") + "'"
	case int64:
		return strconv.FormatInt(arg, 10)
	default:
		return "NULL"
	}
}

// unlimited lifts a caller's ROWCOUNT and TEXTSIZE, which would cut writes and results short. The server puts
// them back when sp_executesql returns. An outbox's statements without arguments give at most one short row.
type unlimited struct{ engine.Sender }

func (u unlimited) Send(ctx context.Context, statements []statement.Statement) error {
	statements = slices.Clone(statements)
	for i, s := range statements {
		if s.SQL == execute {
			statements[i].Args = append([]any{fmt.Sprint(liftLimits, s.Args[0])}, s.Args[1:]...)
		}
	}
	return u.Sender.Send(ctx, statements)
}

const (
	execute     = "sp_executesql"
	liftLimits  = "SET ROWCOUNT 0; SET TEXTSIZE 2147483647;\n"
	placeholder = "@p"
	// shortBytes is the most that a varbinary holds without being a large object.
	shortBytes = 8000
)

// bind makes a statement a call of sp_executesql with declarations of our own.
// Those of go-mssqldb give each value's length, and the server would compile and
// cache a plan for every combination of lengths.
func bind(s statement.Statement) statement.Statement {
	if len(s.Args) == 0 {
		return s
	}
	bytesType := "varbinary(8000)"
	if slices.ContainsFunc(s.Args, isLargeObject) {
		bytesType = "varbinary(max)"
	}
	declarations := make([]string, len(s.Args))
	for i, arg := range s.Args {
		kind := "bigint"
		switch arg.(type) {
		case []byte:
			kind = bytesType
		case string, sql.NullString:
			kind = "nvarchar(4000)"
		}
		declarations[i] = placeholder + strconv.Itoa(i+1) + " " + kind
	}
	s.SQL, s.Args = execute, append([]any{s.SQL, strings.Join(declarations, ",")}, s.Args...)
	return s
}

func isLargeObject(arg any) bool {
	bytes, _ := arg.([]byte)
	return len(bytes) > shortBytes
}
