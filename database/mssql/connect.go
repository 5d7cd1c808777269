package mssql

import (
	"context"
	"net"
	"strconv"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/internal/connstring"
)

func connect(_ context.Context, dsn string) (engine.Pool, error) {
	config, _, err := readDSN(dsn)
	if err != nil {
		return nil, err
	}
	return pipelineLocks(engine.OwnPool(mssql.NewConnectorConfig(config), location(config))), nil
}

func checkDSN(dsn string) (schema string, _ error) {
	_, schema, err := readDSN(dsn)
	return schema, err
}

func readDSN(dsn string) (config msdsn.Config, schema string, _ error) {
	dsn, schema, err := connstring.ReadSQLServer(dsn)
	if err != nil {
		return config, "", engine.BadDSN(err)
	}
	if config, err = msdsn.Parse(dsn); err != nil {
		return config, "", engine.DriverRefuses("protocol, packet size, or certificate or serverCertificate, which is one .pem or .der file", err)
	}
	if _, named := config.Parameters[msdsn.AppName]; !named {
		config.AppName = "restante"
	}
	return config, schema, nil
}

func location(config msdsn.Config) string {
	server := config.Host
	if config.Port != 0 {
		server = net.JoinHostPort(server, strconv.FormatUint(config.Port, 10))
	}
	if config.Instance != "" {
		server += `\` + config.Instance
	}
	return server + "/" + config.Database
}
