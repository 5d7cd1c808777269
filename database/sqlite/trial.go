package sqlite

import (
	"strings"

	"github.com/restante-mq/restante/database/internal/engine"
)

// connectForTrial does not turn the file to WAL mode. Its cache is so small that a write reaches the disk without a commit.
func connectForTrial(dsn string) (_ engine.Pool, implied map[string]string, _ error) {
	uri, path, err := locate(dsn)
	if err != nil {
		return nil, nil, err
	}
	if _, query, _ := strings.Cut(uri, "?"); !strings.Contains(strings.ToLower(query), "journal_mode") {
		implied = map[string]string{"journal_mode": "wal"}
	}
	pool, err := openPool(uri, path, "busy_timeout(30000)", "synchronous(FULL)", "cache_size(1)")
	return pool, implied, err
}
