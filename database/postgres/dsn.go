package postgres

import (
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/restante-mq/restante/storage/driver"
)

// parseDSN refuses the mistakes that would put part of a password where errors quote it.
func parseDSN(dsn string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	if misplacesPassword(dsn) || strings.Contains(config.Host, ";") {
		return nil, driver.ErrInvalid
	}
	return config, nil
}

// misplacesPassword reports a URL whose password has a bare @ or /, and another
// engine's DSN, which pgx takes for one long keyword.
func misplacesPassword(dsn string) bool {
	scheme, rest, _ := strings.Cut(dsn, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		keyword, _, _ := strings.Cut(dsn, "=")
		return strings.ContainsAny(keyword, ":@")
	}
	if end := strings.IndexAny(rest, "@/"); end >= 0 && rest[end] == '@' {
		rest = rest[end+1:]
	}
	location, query, _ := strings.Cut(rest, "?")
	firstKey, _, _ := strings.Cut(query, "=")
	return strings.Contains(location+firstKey, "@")
}
