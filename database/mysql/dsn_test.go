package mysql

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

func TestEachHostOfADSNGetsItsOwnConfiguration(t *testing.T) {
	for _, dsn := range []string{
		"mysql://user:p,%40(s)%2F@one,two:3307,[::1]:3308/db?tls=true",
		"user:p,@(s)/@tcp(one,two:3307,[::1]:3308)/db?tls=true",
	} {
		configs, err := readDSN(dsn)
		require.NoError(t, err, dsn)
		var addresses, names []string
		for _, config := range configs {
			addresses, names = append(addresses, config.Addr), append(names, config.TLS.ServerName)
			assert.Equal(t, []string{"user", "p,@(s)/", "db"}, []string{config.User, config.Passwd, config.DBName})
		}
		assert.Equal(t, []string{"one:3306", "two:3307", "[::1]:3308"}, addresses)
		assert.Equal(t, []string{"one", "two", "::1"}, names)
	}
}

func TestACommaInASocketsPathDividesNothing(t *testing.T) {
	configs, err := readDSN("user@unix(/run/a,b/socket)/db")
	require.NoError(t, err)
	require.Len(t, configs, 1)
	assert.Equal(t, "/run/a,b/socket", configs[0].Addr)
}

func TestABadListOfHostsIsRefusedUnquoted(t *testing.T) {
	for _, dsn := range []string{
		"mysql://user:hunter2@one,/db", "mysql://user:hunter2@one,two:port/db", "mysql://user:1,hunter2/x@one,two/db",
		"user:hunter2@tcp(,two)/db", "user:hunter2@tcp(one two)/db", "user:hunter2@tcp(one,two)/",
	} {
		_, err := readDSN(dsn)
		require.ErrorIs(t, err, driver.ErrInvalid, dsn)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
