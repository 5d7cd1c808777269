package main

import (
	"slices"
	"strings"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/mssql"
	"github.com/restante-mq/restante/database/mysql"
	"github.com/restante-mq/restante/database/postgres"
	"github.com/restante-mq/restante/database/sqlite"
)

// engine ties a factory of package builtin to the command line.
type engine struct {
	factory string
	// schemes are how its DSNs begin. The first is the one shown.
	schemes []string
	// dialect is nil for an engine without SQL.
	dialect func() *database.Dialect
}

func engines() []engine {
	return []engine{
		{"Sqlite", []string{"sqlite:"}, sqlite.Dialect},
		{"PostgreSql", []string{"postgres://", "postgresql://"}, postgres.Dialect},
		{"MySql", []string{"mysql://", "mariadb://"}, mysql.Dialect},
		{"MsSql", []string{"sqlserver://"}, mssql.Dialect},
		{"Memory", []string{"memory:"}, nil},
	}
}

// factoryOfDSN keeps the DSN out of its error, since it may hold a password.
func factoryOfDSN(dsn string) (string, error) {
	for _, e := range engines() {
		if slices.ContainsFunc(e.schemes, func(scheme string) bool { return strings.HasPrefix(dsn, scheme) }) {
			return e.factory, nil
		}
	}
	return "", misuse("the DSN must begin with one of %s (as in %s)", schemeList(), defaultDSN)
}

func schemeList() string {
	var schemes []string
	for _, e := range engines() {
		schemes = append(schemes, e.schemes[0])
	}
	return strings.Join(schemes, " ")
}

func dialectOf(factoryName string) (*database.Dialect, error) {
	for _, e := range engines() {
		if e.factory == factoryName && e.dialect != nil {
			return e.dialect(), nil
		}
	}
	return nil, misuse("the %s engine has no SQL schema to migrate", factoryName)
}
