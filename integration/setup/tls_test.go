package setup

import (
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/redis"
)

// tlsSite is on a private server with a certificate of the authority's.
type tlsSite struct {
	*site
	folder                      string
	authority, stranger, client *fixture.Certificate
}

func newTLSSite(t *testing.T, e engine) tlsSite {
	// Under root, PostgreSQL runs as nobody, who cannot enter the test's own folder.
	const nobody = 65534
	folder, err := os.MkdirTemp("", "restante-tls-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	require.NoError(t, os.Chmod(folder, 0o755))
	authority := fixture.NewAuthority(t, folder, "authority")
	server := authority.Issue(t, "server")
	set := testserver.Setting
	settings := []testserver.Option{set("ssl-ca", authority.CertFile), set("ssl-cert", server.CertFile), set("ssl-key", server.KeyFile)}
	if e == onPostgres {
		settings = []testserver.Option{
			set("ssl", "on"), set("ssl_ca_file", authority.CertFile), set("ssl_cert_file", server.CertFile), set("ssl_key_file", server.KeyFile),
		}
		if os.Geteuid() == 0 {
			require.NoError(t, os.Chown(server.KeyFile, nobody, nobody))
		}
	}
	return tlsSite{
		site: newSite(t, e, testserver.Start(t, e, settings...)), folder: folder,
		authority: authority, stranger: fixture.NewAuthority(t, folder, "stranger"), client: authority.Issue(t, "client"),
	}
}

func TestPostgresOverTLS(t *testing.T) {
	t.Parallel()
	s := newTLSSite(t, onPostgres)
	const sessions = "SELECT COUNT(*) FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE application_name = 'restante' AND "
	verifying := s.with("sslmode", "verify-full", "sslrootcert", s.authority.CertFile, "sslcert", s.client.CertFile, "sslkey", s.client.KeyFile)
	s.roundTrip(s.at(verifying.nativeDSN()).open())
	store, w := verifying.openWatched(s.dialect.Open)
	s.expectWoken(store, w, func() {
		s.awaitListener(0)
		s.send(verifying.open(), "private")
	})
	s.must.Positive(s.number(sessions + "ssl AND client_dn = '/CN=client' AND query LIKE 'LISTEN%'"))
	s.must.Zero(s.number(sessions + "NOT ssl"))

	s.roundTrip(s.with("sslmode", "require").open())
	s.must.Zero(s.number(sessions + "NOT ssl"))

	s.must.ErrorContains(verifying.with("sslrootcert", s.stranger.CertFile).refusal(), "unknown authority")
	s.expectMissingFileNamed(verifying, "sslrootcert")
}

func TestMySQLOverTLS(t *testing.T) {
	onEach(t, mysqlFamily, func(t *testing.T, e engine) {
		s := newTLSSite(t, e)
		s.open()
		name, user := s.newAccount(secret)
		s.grantRows(name)

		s.exec("ALTER USER " + name + " REQUIRE SSL")
		s.must.ErrorContains(user.refusal(), "denied")
		verifying := user.with("ssl-ca", s.authority.CertFile)
		for _, at := range []*site{verifying, verifying.with("tls", "true"), user.with("tls", "skip-verify"), user.with("tls", "preferred")} {
			s.roundTrip(at.open())
			s.roundTrip(s.at(at.nativeDSN()).open())
		}
		s.must.ErrorContains(user.with("tls", "true").refusal(), "certificate")
		s.roundTrip(user.with("ssl-mode", "REQUIRED").open())
		s.roundTrip(s.at(user.foreignDSNs()[0]).open())
		s.roundTrip(verifying.with("sslMode", "VERIFY_CA").open())
		s.must.ErrorContains(user.with("useSSL", "false").refusal(), "denied")
		s.must.ErrorContains(user.with("sslaccept", "strict").refusal(), "certificate")
		s.must.ErrorContains(user.with("ssl-mode", "VERIFY_CA", "ssl-ca", s.stranger.CertFile).refusal(), "unknown authority")
		s.must.ErrorContains(user.with("ssl-ca", s.stranger.CertFile).refusal(), "unknown authority")
		s.must.ErrorContains(user.with("ssl-ca", s.client.KeyFile).refusal(), "holds no PEM certificate")
		s.expectMissingFileNamed(user, "ssl-ca")

		s.exec("ALTER USER " + name + " REQUIRE X509")
		s.must.ErrorContains(verifying.refusal(), "denied")
		s.roundTrip(verifying.with("ssl-cert", s.client.CertFile, "ssl-key", s.client.KeyFile).open())
	})
}

// startTLSRedis returns the URL of a private server's TLS port, where it asks for a client's certificate.
func startTLSRedis(t *testing.T, authority, server *fixture.Certificate) *url.URL {
	port, err := testserver.FreePort()
	require.NoError(t, err)
	set := testserver.Setting
	secure, err := url.Parse(testserver.Start(t, testserver.Redis, set("tls-port", port),
		set("tls-ca-cert-file", authority.CertFile), set("tls-cert-file", server.CertFile), set("tls-key-file", server.KeyFile)).URL())
	require.NoError(t, err)
	secure.Scheme, secure.Host = "rediss", net.JoinHostPort(secure.Hostname(), port)
	return secure
}

func TestRedisOverTLS(t *testing.T) {
	t.Parallel()
	authority := fixture.NewAuthority(t, t.TempDir(), "authority")
	client := authority.Issue(t, "client")
	secure := startTLSRedis(t, authority, authority.Issue(t, "server"))
	open := func(files url.Values) error {
		secure.RawQuery = files.Encode()
		store, err := storage.Open(t.Context(), redis.Open, secure.String(), storage.Options{Identity: storage.Identity{Name: "test"}})
		if err != nil {
			return err
		}
		return store.Destroy(t.Context())
	}
	require.ErrorContains(t, open(nil), "unknown authority")
	require.Error(t, open(url.Values{"ssl-ca": {authority.CertFile}}), "the server asks for a certificate")
	require.NoError(t, open(url.Values{"ssl-ca": {authority.CertFile}, "ssl-cert": {client.CertFile}, "ssl-key": {client.KeyFile}}))

	password, _ := secure.User.Password()
	store, err := storage.Open(t.Context(), redis.Open, secure.Host+",password="+password+",ssl=True,abortConnect=False,ssl-ca="+authority.CertFile+
		",ssl-cert="+client.CertFile+",ssl-key="+client.KeyFile, storage.Options{Identity: storage.Identity{Name: "test"}})
	require.NoError(t, err, "as StackExchange.Redis writes it")
	require.NoError(t, store.Destroy(t.Context()))

	asWindowsSavesIt := func(path string) []string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		path = filepath.Join(t.TempDir(), "saved.pem")
		require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600))
		return []string{path}
	}
	require.NoError(t, open(url.Values{
		"ssl-ca": asWindowsSavesIt(authority.CertFile), "ssl-cert": asWindowsSavesIt(client.CertFile), "ssl-key": asWindowsSavesIt(client.KeyFile),
	}))
}

func (s tlsSite) expectMissingFileNamed(at *site, parameter string) {
	s.Helper()
	err := at.with(parameter, filepath.Join(s.folder, "missing.crt")).refusal()
	s.must.ErrorIs(err, storage.ErrInvalid)
	s.must.ErrorIs(err, fs.ErrNotExist)
	s.must.ErrorContains(err, "missing.crt")
}
