package main

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/integration/testserver"
)

func postgresEngine() engine {
	return engine{
		name: "postgres", title: "PostgreSQL",
		opener: postgres.Open,
		start: func(ctx context.Context) (host, error) {
			return testserver.Launch(ctx, testserver.Postgres, testserver.Setting("shared_buffers", "1GB"))
		},
		sizes:        postgresSizes,
		keepsOldRows: true,
		sql: &sqlDialect{
			connect:     connectPostgres,
			createTable: `CREATE TABLE messages (id bigint PRIMARY KEY, queue text NOT NULL, body bytea NOT NULL)`,
			numbered:    true,
		},
		targets: append([]target{
			{workload: "one", system: "watermill", ratio: 0.9},
			{workload: "many", system: "watermill", ratio: 2.5},
			{workload: "through", system: "watermill", ratio: 1.5},
			{workload: "through", system: "river", ratio: 7},
			{workload: "drain", system: "river", ratio: 3},
			{workload: "wake", system: "watermill", ratio: 1},
		}, batchingTargets()...),
	}
}

func connectPostgres(ctx context.Context, dsn string, connections int) (*sql.DB, error) {
	db, err := sql.Open("pgx", dsn)
	if err != nil {
		return nil, err
	}
	return openAll(ctx, db, connections)
}

// connectPgx is connectPostgres for the peers that can do without database/sql.
func connectPgx(ctx context.Context, dsn string, connections int) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config.MaxConns, config.MaxConnIdleTime = int32(connections), time.Hour
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	var held []*pgxpool.Conn
	for err == nil && len(held) < connections {
		var conn *pgxpool.Conn
		if conn, err = pool.Acquire(ctx); err == nil {
			held = append(held, conn)
		}
	}
	for _, conn := range held {
		conn.Release()
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}

func postgresSizes(ctx context.Context, dsn string) (map[string]int64, error) {
	db, err := connectPostgres(ctx, dsn, 1)
	if err != nil {
		return nil, err
	}
	return querySizes(ctx, db, `
		SELECT relname::text, pg_table_size(relid) FROM pg_stat_user_tables UNION ALL
		SELECT relname || ' indexes', pg_indexes_size(relid) FROM pg_stat_user_tables`)
}
