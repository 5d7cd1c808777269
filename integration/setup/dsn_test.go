package setup

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/internal/dialects"
	"github.com/restante-mq/restante/storage"
)

// secret is in each password that must not be shown.
const secret = "hunter2"

func TestEachFormOfDSNReachesTheSameDatabase(t *testing.T) {
	on(t, servers, func(s *site) {
		forms := []string{s.nativeDSN()}
		if scheme := map[engine]string{onPostgres: "postgresql", onMariaDB: "mariadb"}[s.engine]; scheme != "" {
			u := s.url()
			u.Scheme = scheme
			forms = append(forms, u.String())
		}
		forms = append(forms, s.foreignDSNs()...)
		store := s.open()
		for _, form := range forms {
			s.send(s.at(form).open(), "found")
			s.must.Equal("found", string(s.take(store, queue).Body))
		}
	})
}

func TestAPasswordMayHoldAnyPunctuation(t *testing.T) {
	on(t, installable, func(s *site) {
		s.open()
		name, user := s.newAccount(`p@s:s/w?o#r%d &='"(;)`)
		s.grantRows(name)
		s.roundTrip(user.open())
		for _, form := range append(user.foreignDSNs(), user.nativeDSN()) {
			s.roundTrip(s.at(form).open())
		}
	})
}

// foreignDSNs are the site's DSN as other libraries write it.
func (s *site) foreignDSNs() []string {
	u := s.url()
	password, _ := u.User.Password()
	login := fmt.Sprintf(`Database=%s;UserName=%s;Password="%s";`, s.databaseName(), u.User.Username(), strings.ReplaceAll(password, `"`, `""`))
	jdbc := fmt.Sprintf("://%s%s?%s", u.Host, u.Path, url.Values{"user": {u.User.Username()}, "password": {password}}.Encode())
	location := fmt.Sprintf("://%s@%s%s", u.User, u.Host, u.Path)
	switch {
	case s.isMySQL():
		return []string{
			"Server=" + u.Hostname() + ";Port=" + u.Port() + ";" + login + "Charset=utf8mb4;AllowPublicKeyRetrieval=true;Timeout=30s",
			"jdbc:mysql" + jdbc + "&useSSL=false&serverTimezone=UTC&sessionVariables=lock_wait_timeout=50,time_zone='%2B00:00'",
			"mysql2" + location + "?reconnect=true&encoding=utf8mb4&pool=5",
		}
	case s.engine == onPostgres:
		return []string{
			"Host=" + u.Hostname() + ";Port=" + u.Port() + ";" + login + "Maximum Pool Size=20;SSL Mode=Prefer",
			"jdbc:postgresql" + jdbc + "&ApplicationName=billing",
			"postgresql+asyncpg" + location + "?pgbouncer=true&pool_max_conns=10&keepalives_idle=30",
		}
	}
	list := "Server=tcp:" + strings.Replace(u.Host, ":", ",", 1) + ";" + login
	for name, values := range u.Query() {
		list += name + "=" + values[0] + ";"
	}
	return []string{list}
}

func TestASchemaInTheDSNHoldsTheTables(t *testing.T) {
	on(t, []engine{onPostgres}, func(s *site) {
		const tables = "SELECT COUNT(*) FROM pg_tables WHERE tablename = 'restante_messages' AND schemaname = "
		s.roundTrip(s.with("schema", "post").open())
		s.must.Equal(1, s.number(tables+"'post'"))
		s.exec("CREATE SCHEMA other")
		s.roundTrip(s.with("currentSchema", "other").open())
		s.must.Equal(1, s.number(tables+"'other'"))
		s.must.Zero(s.number(tables + "'public'"))
	})
}

func TestAValueThatTheServerRefusesIsNoOutage(t *testing.T) {
	on(t, installable, func(s *site) {
		name := "statement_timeout"
		if s.isMySQL() {
			name = "lock_wait_timeout"
		}
		err := s.with(name, "soon").refusal()
		s.must.ErrorIs(err, storage.ErrInvalid)
		s.must.NotErrorIs(err, storage.ErrUnavailable)
		s.must.ErrorContains(err, name)
	})
}

func TestAMySQLVariableThatCannotBeSetIsTheDSNsFault(t *testing.T) {
	on(t, mysqlFamily, func(s *site) {
		for _, zone := range []string{"+01:00", "'Nowhere'"} { // the first lacks its quotes
			s.must.ErrorIs(s.with("time_zone", zone).refusal(), storage.ErrInvalid, zone)
		}
	})
}

func TestAMySQLDSNsCharacterSetChangesNoBody(t *testing.T) {
	on(t, mysqlFamily, func(s *site) {
		const body = "\xbf'\xbf\\"
		store := s.with("character_set_client", "gbk", "sessionVariables", "character_set_results=utf16").open()
		s.send(store, body)
		s.must.Equal(body, string(s.take(store, queue).Body))
	})
}

func TestWhatAsksForTLSNeverGoesWithout(t *testing.T) {
	on(t, []engine{onPostgres, onMariaDB}, func(s *site) {
		for name, value := range map[string]string{"ssl-mode": "REQUIRED", "ssl": "true", "sslaccept": "strict", "requireSSL": "true"} {
			s.must.ErrorContains(s.at(strings.Split(s.dsn, "?")[0]).with(name, value).refusal(), "TLS", name)
		}
	})
}

func TestAMalformedDSNIsRefusedUnquotedBeforeConnecting(t *testing.T) {
	t.Parallel()
	// These passwords should have been percent-encoded.
	inURL := func(scheme string, passwords ...string) (dsns []string) {
		for _, password := range append(passwords, secret+"%zz", secret+"/x", "1/"+secret, "x@y/"+secret, "1/x?"+secret) {
			dsns = append(dsns, scheme+"://user:"+password+"@127.0.0.1/db?database=db")
		}
		return append(dsns, scheme+"://user:"+secret+"@127.0.0.1:port/db")
	}
	malformed := map[engine][]string{
		onPostgres: append(inURL("postgres"),
			"postgres://user:"+secret+"@127.0.0.1/db?sslmode=perhaps",
			"host=127.0.0.1 password='"+secret,
			"host=127.0.0.1 password=x "+secret+" dbname=db",
			"Host=127.0.0.1;Password=x;"+secret,
			"Database=db;Password="+secret,
			"mysql://user:"+secret+"@127.0.0.1/db?tls=true",
			"user:"+secret+"@tcp(127.0.0.1)/db?tls=true"),
		onMySQL: append(inURL("mysql", secret+"#x", "1#"+secret, "1?"+secret),
			"mysql://user:"+secret+"@127.0.0.1/db?tls=perhaps",
			"mysql://user:"+secret+"@127.0.0.1",
			"mysql://127.0.0.1/db?user=user&password=x&"+secret,
			"user:"+secret+"@127.0.0.1/db",
			"user:"+secret+"@tcp(127.0.0.1/db",
			"postgres://user:"+secret+"@127.0.0.1/db"),
		onMSSQL: append(inURL("sqlserver", secret+"#x", "1#"+secret, "1?"+secret),
			"server=127.0.0.1 password="+secret+";database=db",
			"postgres://user:"+secret+"@127.0.0.1/db"),
		onSQLite: {"postgres://user:" + secret + "@127.0.0.1/db", "user:" + secret + "@tcp(127.0.0.1)/db?tls=true"},
	}
	// One that is let through then fails with another error, and reaches no server.
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for e, dsns := range malformed {
		dialect := dialects.Of(e)
		for _, dsn := range dsns {
			_, err := storage.Open(cancelled, dialect.Open, dsn, quietOptions())
			assert.ErrorIs(t, err, storage.ErrInvalid, "%s: %s", e, dsn)
			assert.NotContains(t, fmt.Sprintf("%+v", err), secret, "%s: %s", e, dsn)
		}
	}
}

func TestAServersRefusalShowsNoPassword(t *testing.T) {
	on(t, servers, func(s *site) {
		u := s.url()
		password, _ := u.User.Password()
		missing := s.at(strings.Replace(s.dsn, s.databaseName(), "missing", 1))
		for _, at := range []*site{s.as("stranger", secret), missing} {
			for _, dsn := range []string{at.dsn, at.nativeDSN()} {
				err := s.at(dsn).refusal()
				s.must.NotErrorIs(err, storage.ErrUnavailable, "no wait will help")
				s.must.Regexp("stranger|missing", err.Error())
				s.expectHidden(err.Error(), secret, password)
			}
		}
	})
}

func (s *site) expectHidden(text string, passwords ...string) {
	s.Helper()
	for _, password := range passwords {
		if password != "" {
			s.must.NotContains(text, password)
		}
	}
}

func TestAnOutageShowsNoPasswordInErrorsOrTheLog(t *testing.T) {
	on(t, installable, func(s *site) {
		s.open()
		name, user := s.newAccount(secret)
		s.grantRows(name)
		proxy, through := faultproxy.StartURL(s, user.dsn)
		user = s.at(through)
		log, err := os.Create(filepath.Join(s.TempDir(), "log"))
		s.must.NoError(err)
		s.Cleanup(func() { log.Close() })
		logged := func() string {
			text, err := os.ReadFile(log.Name())
			s.must.NoError(err)
			return string(text)
		}
		user.options.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		user.options.DisableSweeper, user.options.SweepInterval = false, 10*time.Millisecond
		store := user.open()

		proxy.Refuse()
		proxy.CutAll()
		_, err = store.Send(s.ctx, queue, storage.Message{})
		s.must.ErrorIs(err, storage.ErrUnavailable)
		s.expectHidden(err.Error(), secret)
		err = user.refusal()
		s.must.ErrorIs(err, storage.ErrUnavailable)
		s.expectHidden(err.Error(), secret)

		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		go func() { _, _ = store.Lock(ctx, storage.LockOptions{}) }()
		consumer, err := store.Consumer(queue)
		s.must.NoError(err)
		go func() { _, _ = consumer.Next(ctx) }()
		fixture.Until(s.T, "the sweeper, the lock and the consumer have each complained", func() bool {
			text := logged()
			return strings.Contains(text, "sweep") && strings.Contains(text, "broker lock") && strings.Contains(text, "queue="+queue)
		})
		s.expectHidden(logged(), secret)
	})
}
