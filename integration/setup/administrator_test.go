package setup

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/restante-mq/restante/storage"
)

// runScript gives the printed script to the engine's own client.
func (s *site) runScript() {
	s.Helper()
	script, err := s.dialect.Script(s.options.Schema, 0)
	s.must.NoError(err)
	var client *exec.Cmd
	switch {
	case s.engine == onPostgres:
		client = exec.CommandContext(s.ctx, s.server.Program(s, "psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file=-", s.dsn)
	case s.isMySQL():
		u := s.url()
		password, _ := u.User.Password()
		client = exec.CommandContext(s.ctx, s.server.Program(s, string(s.engine)), "--no-defaults", "--protocol=tcp",
			"--host="+u.Hostname(), "--port="+u.Port(), "--user="+u.User.Username(), s.databaseName())
		client.Env = append(os.Environ(), "MYSQL_PWD="+password)
	default:
		s.exec(script)
		return
	}
	client.Stdin = strings.NewReader(script)
	output, err := client.CombinedOutput()
	s.must.NoError(err, "%s", output)
}

func TestThePrintedScriptLeavesNothingToMigrate(t *testing.T) {
	on(t, everywhere, func(s *site) {
		s.runScript()
		status := s.status()
		s.must.Equal(status.Latest, status.Current)
		rest, err := s.dialect.Script("", status.Current)
		s.must.NoError(err)
		s.must.Empty(rest)
		s.options.SkipMigrations = true
		s.roundTrip(s.open())
	})
}

func TestAfterThePrintedScriptAUserNeedsNoDDLRights(t *testing.T) {
	test := func(s *site) {
		s.runScript()
		name, user := s.newAccount("secret")
		s.grantRows(name)
		if s.isMySQL() && s.options.Schema != "" {
			s.exec("GRANT SELECT ON " + s.databaseName() + ".* TO " + name) // to connect to it
		}
		_, err := user.db().ExecContext(s.ctx, "CREATE TABLE forbidden (id INT)")
		s.must.ErrorContains(err, "denied")
		user.tour(user.dialect.Open)
	}
	t.Parallel()
	t.Run("default schema", func(t *testing.T) { on(t, installable, test) })
	t.Run("chosen schema", func(t *testing.T) {
		on(t, installable, func(s *site) {
			s.chooseSchema()
			test(s)
		})
	})
}

func TestAUserWhoMayNotMigrateIsToldTheRemedy(t *testing.T) {
	on(t, installable, func(s *site) {
		name, user := s.newAccount("secret")
		s.grantRows(name)
		err := user.refusal()
		s.must.ErrorContains(err, "denied")
		s.must.ErrorContains(err, "restante migrate print")
		s.must.ErrorIs(err, storage.ErrSchemaOld)
		s.must.NotErrorIs(err, storage.ErrUnavailable)
	})
}
