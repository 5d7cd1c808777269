package mssql

import (
	"crypto/tls"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/microsoft/go-mssqldb/msdsn"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage/driver"
)

// Making a pool dials nothing, so none of these tests reaches the hosts that they name.

func TestEachFormOfDSNGivesTheSameSettings(t *testing.T) {
	for _, dsn := range []string{
		"sqlserver://broker:p%40s%3Bs%3F@db.test:1444?database=post",
		"sqlserver://db.test:1444?database=post&user+id=broker&password=p@s%3Bs?",
		`server=db.test,1444;user id=broker;password="p@s;s?";database=post`,
		`Data Source=tcp:db.test,1444; UID=broker; PWD="p@s;s?"; Initial Catalog=post`,
		"odbc:server=db.test;port=1444;user id=broker;password={p@s;s?};database=post",
	} {
		config, _, err := readDSN(dsn)
		require.NoError(t, err, dsn)
		require.Equal(t, []string{"broker", "p@s;s?", "db.test:1444/post", "restante"},
			[]string{config.User, config.Password, location(config), config.AppName}, dsn)
	}
}

func TestAPoolSaysWhereItIsWithoutThePassword(t *testing.T) {
	for dsn, want := range map[string]string{
		"sqlserver://sa:hunter2@db.test?database=post":         "db.test/post",
		"sqlserver://sa:hunter2@db.test/EXPRESS?database=post": `db.test\EXPRESS/post`,
		"sqlserver://sa:hunter2@[::1]:1444?database=post":      "[::1]:1444/post",
		`server=.\EXPRESS;password=hunter2;database=post`:      `localhost\EXPRESS/post`,
	} {
		pool, err := connect(t.Context(), dsn)
		require.NoError(t, err, dsn)
		require.Equal(t, want, pool.String())
		require.NoError(t, pool.Close())
	}
}

func withOptions(t *testing.T, options string) msdsn.Config {
	t.Helper()
	config, _, err := readDSN("server=db.test;database=post;" + options)
	require.NoError(t, err)
	return config
}

func TestAnApplicationNameIsKept(t *testing.T) {
	require.Equal(t, "billing", withOptions(t, "Application Name=billing").AppName)
}

func TestTLSOptionsTakeEffect(t *testing.T) {
	require.EqualValues(t, msdsn.EncryptionOff, withOptions(t, "").Encryption)
	require.Nil(t, withOptions(t, "encrypt=disable").TLSConfig)
	require.True(t, withOptions(t, "encrypt=true;TrustServerCertificate=true").TLSConfig.InsecureSkipVerify)
	require.False(t, withOptions(t, "encrypt=strict;TrustServerCertificate=true").TLSConfig.InsecureSkipVerify)

	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE"}), 0o600))
	config := withOptions(t, "encrypt=true;tlsmin=1.3;hostNameInCertificate=other.test;certificate="+authority)
	require.EqualValues(t, msdsn.EncryptionRequired, config.Encryption)
	require.False(t, config.TLSConfig.InsecureSkipVerify)
	require.NotNil(t, config.TLSConfig.RootCAs)
	require.Equal(t, "other.test", config.TLSConfig.ServerName)
	require.EqualValues(t, tls.VersionTLS13, config.TLSConfig.MinVersion)
}

func TestAMissingCertificateIsNamed(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "ca.pem")
	_, err := connect(t.Context(), "server=db.test;database=post;password=hunter2;encrypt=true;certificate="+missing)
	require.ErrorIs(t, err, driver.ErrInvalid)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, missing)
	require.NotContains(t, err.Error(), "hunter2")
}

func TestABadDSNIsRefusedWithoutThePassword(t *testing.T) {
	for mistake, dsn := range map[string]string{
		"empty":                   "",
		"another scheme":          "oracle://sa:4711@db.test?database=post",
		"no server":               "user id=sa;password=4711;database=post",
		"no database":             "sqlserver://sa:4711@db.test",
		"database as the path":    "sqlserver://sa:4711@db.test/post",
		"bare /":                  "sqlserver://sa:4711/x@db.test?database=post",
		"bare ?":                  "sqlserver://sa:4711?x@db.test?encrypt=true&database=post",
		"bare ? and &":            "sqlserver://sa:4711?a=b&c@db.test?encrypt=true&database=post",
		"bare #":                  "sqlserver://sa:4711#x@db.test?database=post",
		"bare %":                  "sqlserver://sa:4711%zz@db.test?database=post",
		"; between a URL's parts": "sqlserver://sa:4711@db.test?database=post&encrypt=true;tlsmin=1.3",
		"option given twice":      "sqlserver://sa:4711@db.test?database=post&password=47112",
		"no ; after the server":   "server=db.test password=4711;database=post",
		"no ; after the port":     "server=db.test,1444 password=4711;database=post",
		"no ; after the user":     "server=db.test;user id=sa password=4711;database=post",
		"no ; after the database": "server=db.test;database=post password=4711",
		"no ; after an option":    "server=db.test;database=post;encrypt=true password=4711",
		"open brace":              "odbc:server=db.test;database=post;password={4711",
	} {
		_, err := connect(t.Context(), dsn)
		require.ErrorIs(t, err, driver.ErrInvalid, mistake)
		require.NotContains(t, err.Error(), "4711", mistake)
	}
}

func TestImplicitTransactionsAreRefused(t *testing.T) {
	err := inspect()(map[string]string{"implicit_transactions": "off"})
	require.NoError(t, err)
	err = inspect()(map[string]string{"implicit_transactions": "on"})
	require.ErrorIs(t, err, driver.ErrInvalid)
}
