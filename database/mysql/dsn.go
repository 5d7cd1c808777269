package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/internal/connstring"
)

func checkDSN(dsn string) (schema string, _ error) {
	_, err := readDSN(dsn)
	return "", err
}

// readDSN returns a configuration for each of a DSN's hosts.
func readDSN(dsn string) (configs []*mysql.Config, _ error) {
	said, err := connstring.ReadMySQL(dsn)
	if err != nil {
		return nil, engine.BadDSN(err)
	}
	for _, address := range said.Addresses {
		config, err := mysql.ParseDSN(fmt.Sprintf("%s(%s)/?%s", said.Network, address, said.Parameters.Encode()))
		if err != nil {
			return nil, engine.DriverRefuses("tls or serverPubKey, which must be a mode or a name that the program has registered", err)
		}
		config.User, config.Passwd, config.DBName = said.User, said.Password, said.Database
		variables := maps.Clone(said.Variables)
		maps.Copy(variables, config.Params)
		config.Params = variables
		if err := errors.Join(secure(config, said), adapt(config)); err != nil {
			return nil, engine.BadDSN(err)
		}
		configs = append(configs, config)
	}
	return configs, nil
}

// adapt gives a configuration the settings that the store depends on.
func adapt(config *mysql.Config) error {
	// Together these send a whole step of a transaction in one round trip.
	config.InterpolateParams, config.MultiStatements = true, true
	config.ColumnsWithAlias = false
	config.MaxAllowedPacket = 0 // ask the server
	config.Timeout = cmp.Or(config.Timeout, 10*time.Second)
	config.Logger = &mysql.NopLogger{} // its errors reach the caller anyway
	// The PrepareSession script adds to these, and BorrowSession gives a user's connections the same.
	maps.Copy(config.Params, map[string]string{
		"autocommit": "1", "completion_type": "'NO_CHAIN'", "sql_select_limit": "18446744073709551615",
		"sql_safe_updates": "0", "unique_checks": "1",
	})
	delete(config.Params, isolation)
	delete(config.Params, oldIsolation)
	// The server ends the transaction of a process that has been paused or cut off, and so frees its rows.
	config.Params["wait_timeout"] = cmp.Or(config.Params["wait_timeout"], "30")
	// All that we store is bytes. In a character set the server takes as long to parse a body as to store it.
	// The driver sets variables after the character set, and in one such as GBK its escapes would not hold.
	for _, name := range []string{"character_set_client", "character_set_connection", "character_set_results", "collation_connection"} {
		delete(config.Params, name)
	}
	return config.Apply(mysql.Charset("binary", ""))
}

// secure sets TLS up itself, since for files the driver has only a registry of the whole process.
func secure(config *mysql.Config, said connstring.MySQLDatabase) error {
	if said.Security > connstring.Disable {
		config.TLS = &tls.Config{InsecureSkipVerify: said.Security < connstring.VerifyFull} //nolint:gosec // as the DSN asks
		config.AllowFallbackToPlaintext = config.AllowFallbackToPlaintext || said.Security <= connstring.Prefer
	}
	if config.TLS == nil {
		return nil
	}
	if host, _, err := net.SplitHostPort(config.Addr); err == nil {
		config.TLS.ServerName = cmp.Or(config.TLS.ServerName, host)
	}
	config.TLS.MinVersion = max(config.TLS.MinVersion, said.MinTLSVersion)
	if said.Security == connstring.VerifyCA {
		config.TLS.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.TLS.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return said.Certificates.Load(config.TLS)
}

// refusesSetting reports whether a server does not know a session variable, or cannot read or will not take its value.
func refusesSetting(err error) bool {
	failure, answered := errors.AsType[*mysql.MySQLError](err)
	return answered && slices.Contains([]uint16{1064, 1115, 1193, 1229, 1231, 1232, 1238, 1273, 1298, 1621}, failure.Number)
}
