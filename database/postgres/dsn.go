package postgres

import (
	"errors"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/internal/connstring"
)

func checkDSN(dsn string) (schema string, _ error) {
	_, schema, err := readDSN(dsn)
	return schema, err
}

func readDSN(dsn string) (_ *pgx.ConnConfig, schema string, _ error) {
	said, err := connstring.ReadPostgres(dsn)
	if err != nil {
		return nil, "", engine.BadDSN(err)
	}
	config, err := pgx.ParseConfig(said.Keywords)
	if err != nil {
		return nil, "", engine.DriverRefuses("sslrootcert, sslcert with sslkey, service, require_auth or protocol version, or a PG variable", err)
	}
	for _, way := range append([]*pgconn.FallbackConfig{{TLSConfig: config.TLSConfig}}, config.Fallbacks...) {
		if way.TLSConfig != nil {
			way.TLSConfig.MinVersion = said.MinTLSVersion
		}
	}
	return config, said.Schema, nil
}

// refusesSetting reports whether a server has ended a login for a variable's name or value, or for its options.
func refusesSetting(err error) bool {
	failure, answered := errors.AsType[*pgconn.PgError](err)
	return answered && failure.SeverityUnlocalized == "FATAL" && slices.Contains([]string{"42704", "42602", "42601", "22023", "55P02"}, failure.Code)
}

// splitHosts returns a configuration for each host of a DSN. One that asks for a standby
// by target_session_attrs stays whole, so that pgx chooses as it was told to.
func splitHosts(config *pgx.ConnConfig) []*pgx.ConnConfig {
	if validatesWith(config, pgconn.ValidateConnectTargetSessionAttrsStandby,
		pgconn.ValidateConnectTargetSessionAttrsPreferStandby, pgconn.ValidateConnectTargetSessionAttrsReadOnly) {
		return []*pgx.ConnConfig{config}
	}
	var hosts []*pgx.ConnConfig
	// With sslmode=prefer or allow, each host is listed twice.
	for i := range len(config.Fallbacks) + 1 {
		host := config.Copy()
		if i > 0 {
			fallback := host.Fallbacks[i-1]
			host.Host, host.Port, host.TLSConfig = fallback.Host, fallback.Port, fallback.TLSConfig
		}
		host.Fallbacks = slices.DeleteFunc(host.Fallbacks[i:], func(fallback *pgconn.FallbackConfig) bool {
			return fallback.Host != host.Host || fallback.Port != host.Port
		})
		if !slices.ContainsFunc(hosts, func(other *pgx.ConnConfig) bool { return address(other) == address(host) }) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// validatesWith compares functions, which is all that pgx keeps of target_session_attrs.
func validatesWith(config *pgx.ConnConfig, candidates ...pgconn.ValidateConnectFunc) bool {
	return slices.ContainsFunc(candidates, func(candidate pgconn.ValidateConnectFunc) bool {
		return reflect.ValueOf(candidate).Pointer() == reflect.ValueOf(config.ValidateConnect).Pointer()
	})
}

func address(config *pgx.ConnConfig) string {
	return net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
}

// location says where the data is, without a password.
func location(config *pgx.ConnConfig) string {
	var addresses []string
	for _, host := range splitHosts(config) {
		addresses = append(addresses, address(host))
	}
	return strings.Join(addresses, ",") + "/" + config.Database
}
