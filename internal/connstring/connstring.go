// Package connstring reads connection strings as other libraries and hosted databases write
// them, and returns what they mean in the terms of our Go drivers. It imports none of those.
//
// A string is first split into settings, whatever its syntax: a URL, ADO.NET's list with
// semicolons, or a Go driver's own. Each engine then has one table, which says of every key whether
// it is honoured, passed over or refused. A key in no table is refused. Only what cannot
// bear on the server, database, schema, user or TLS is passed over.
//
// No error quotes a value, nor a key that may be a piece of a password.
package connstring

import (
	"regexp"
	"slices"
	"strings"
)

// Engine is a factory's name.
type Engine string

// The engines that have connection strings.
const (
	SQLite     Engine = "Sqlite"
	PostgreSQL Engine = "PostgreSql"
	MySQL      Engine = "MySql"
	SQLServer  Engine = "MsSql"
	Redis      Engine = "Redis"
)

// schemes lists each engine's schemes. Any may follow jdbc:, and SQLAlchemy adds a Python driver after a +.
func schemes() map[Engine]string {
	return map[Engine]string{
		SQLite: "sqlite sqlite3 sqlite+pysqlite sqlite+aiosqlite",
		PostgreSQL: "postgres postgresql pgsql psql postgis pgx pgx5 postgres+psycopg2 postgresql+psycopg postgresql+psycopg2 " +
			"postgresql+psycopg_async postgresql+psycopg2cffi postgresql+asyncpg postgresql+pg8000",
		MySQL: "mysql mariadb mysql2 trilogy mysqlgis mysql-connector mysql+mysqldb mysql+pymysql mysql+mysqlconnector mysql+aiomysql " +
			"mysql+asyncmy mysql+cymysql mariadb+mariadbconnector mariadb+mysqldb mariadb+pymysql mariadb+aiomysql mariadb+asyncmy",
		SQLServer: "sqlserver mssql sqlsrv mssql+pyodbc mssql+aioodbc mssql+pymssql odbc",
		Redis:     "redis rediss valkey valkeys",
	}
}

// scheme is the start of a string. It is zero unless it names an engine.
type scheme struct {
	engine Engine
	// name is in lower case.
	name string
	jdbc bool
}

// cutScheme returns what follows the scheme's colon, or all of the text if it has no scheme of ours.
func cutScheme(text string) (_ scheme, rest string) {
	text = strings.TrimSpace(text)
	// JDBC may also say how to choose among several hosts, which the store does by itself.
	parts := regexp.MustCompile(`(?is)^(jdbc:)?([\w+-]+):(?:(?:loadbalance|replication|sequential|failover|aurora):(//))?(.*)$`).FindStringSubmatch(text)
	if parts == nil {
		return scheme{}, text
	}
	name := strings.ToLower(parts[2])
	for engine, names := range schemes() {
		if slices.Contains(strings.Fields(names), name) {
			return scheme{engine: engine, name: name, jdbc: parts[1] != ""}, parts[3] + parts[4]
		}
	}
	return scheme{}, text
}

// EngineOf returns the engine that a string's scheme names, or "".
func EngineOf(text string) Engine {
	s, _ := cutScheme(text)
	return s.engine
}

// IsList reports whether a string, after any scheme, is a list of key=value settings.
func IsList(text string) bool {
	_, rest := cutScheme(text)
	return isList(rest)
}

func isList(text string) bool {
	return regexp.MustCompile(`(?i)^[\s;]*(pragma:|\w[\w\s-]*=)`).MatchString(text)
}
