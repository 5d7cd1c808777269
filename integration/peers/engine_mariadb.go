package main

import (
	"context"
	"database/sql"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"

	restantemysql "github.com/restante-mq/restante/database/mysql"
	"github.com/restante-mq/restante/integration/testserver"
)

func mariadbEngine() engine {
	return engine{
		name: "mariadb", title: "MariaDB",
		opener: restantemysql.Open,
		start: func(ctx context.Context) (host, error) {
			return testserver.Launch(ctx, testserver.MariaDB, testserver.Setting("innodb-buffer-pool-size", "1G"))
		},
		sizes:        mariadbSizes,
		keepsOldRows: true,
		sql: &sqlDialect{
			connect:     connectMariaDB,
			createTable: `CREATE TABLE messages (id BIGINT PRIMARY KEY, queue VARCHAR(64) NOT NULL, body LONGBLOB NOT NULL)`,
			settle:      `SET GLOBAL innodb_max_purge_lag_wait = 0`,
		},
		targets: append([]target{
			{workload: "one", system: "watermill", ratio: 0.7},
			{workload: "many", system: "watermill", ratio: 2},
			{workload: "through", system: "watermill", ratio: 2},
			{workload: "drain", system: "watermill", ratio: 0.4},
			{workload: "wake", system: "watermill", ratio: 2},
		}, batchingTargets()...),
	}
}

func connectMariaDB(ctx context.Context, dsn string, connections int) (*sql.DB, error) {
	u, err := url.Parse(dsn)
	if err != nil {
		return nil, err
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.InterpolateParams = true // one round trip for a statement with parameters
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return openAll(ctx, sql.OpenDB(connector), connections)
}

func mariadbSizes(ctx context.Context, dsn string) (map[string]int64, error) {
	db, err := connectMariaDB(ctx, dsn, 1)
	if err != nil {
		return nil, err
	}
	return querySizes(ctx, db, `
		SELECT SUBSTRING_INDEX(name, '/', -1), file_size FROM information_schema.innodb_sys_tablespaces
		WHERE SUBSTRING_INDEX(name, '/', 1) = DATABASE()`)
}
