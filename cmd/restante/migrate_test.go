package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMigrateSQLListsAndPrintsWithoutConnecting(t *testing.T) {
	s := newScratch(t)
	names := strings.Fields(s.do("migrate", "sql"))
	require.Contains(t, names, "LockReady")
	require.IsIncreasing(t, names)
	require.Contains(t, s.do("migrate", "sql", "lockready"), "INDEXED BY restante_deliveries_lane")
	require.NoFileExists(t, s.path("restante.db"))

	onPostgres := s.do("migrate", "sql", "LockReady", "--dsn", "postgres://", "--schema", "post")
	require.Contains(t, onPostgres, "-- $4: partition (integer)\n")
	require.Contains(t, onPostgres, `FROM "post".restante_deliveries`)
	require.Contains(t, s.do("migrate", "sql", "Tune", "--dsn", "postgres://", "--citus"), "citus.propagate_set_commands")

	unknown := s.try("", "migrate", "sql", "LockRedy")
	require.Equal(t, 2, unknown.code)
	require.Contains(t, unknown.stderr, `no SQL command "LockRedy"; restante migrate sql lists them`)
}
