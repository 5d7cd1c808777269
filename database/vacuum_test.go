package database_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/storage"
)

func TestMessagesAreVacuumedOnlyOnceManyAreDead(t *testing.T) {
	onSites(t, []string{"postgres", "pgbouncer"}, func(t *testing.T, s site) {
		ctx, p := t.Context(), s.start(time.Hour)
		_, err := s.admin.Exec("ALTER TABLE restante_messages SET (autovacuum_enabled = off)")
		require.NoError(t, err)
		for queue, count := range map[string]int{"few": 50, "many": 450, "backlog": 500} {
			require.NoError(t, fixture.ErrorOf(p.SendMany(ctx, queue, make([]storage.Message, count))))
		}
		vacuumsAfterPurging := func(queue string) (count int) {
			require.NoError(t, fixture.ErrorOf(p.Purge(ctx, queue)))
			require.NoError(t, fixture.ErrorOf(s.admin.Exec("ANALYZE restante_messages"))) // the server's counts lag
			require.NoError(t, database.VacuumMessages(ctx, p.driver))
			require.NoError(t, s.admin.QueryRow("SELECT pg_stat_get_vacuum_count('restante_messages'::regclass)").Scan(&count))
			return count
		}
		require.Zero(t, vacuumsAfterPurging("few"))
		require.Equal(t, 1, vacuumsAfterPurging("many"))
	})
}
