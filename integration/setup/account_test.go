package setup

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"
)

func uniqueName() string { return "restante_" + strings.ToLower(rand.Text()[:12]) }

// newAccount creates a user without rights, and returns the site as that user reaches it.
func (s *site) newAccount(password string) (name string, as *site) {
	s.Helper()
	name = uniqueName()
	literal := "'" + strings.ReplaceAll(password, "'", "''") + "'"
	if s.isMySQL() {
		s.exec("CREATE USER " + name + " IDENTIFIED BY " + literal)
		s.execAtEnd("DROP USER " + name)
	} else {
		s.exec("CREATE USER " + name + " PASSWORD " + literal)
		s.execAtEnd("DROP OWNED BY "+name, "DROP USER "+name)
	}
	return name, s.as(name, password)
}

func (s *site) as(user, password string) *site {
	u := s.url()
	u.User = url.UserPassword(user, password)
	return s.at(u.String())
}

// grantRows gives the least privileges that docs/databases.md lists.
func (s *site) grantRows(user string) {
	s.Helper()
	const rights = "GRANT SELECT, INSERT, UPDATE, DELETE ON "
	switch schema := s.options.Schema; {
	case s.isMySQL() && schema != "":
		s.exec(rights + "`" + schema + "`.* TO " + user)
	case s.isMySQL():
		s.exec(rights + s.databaseName() + ".* TO " + user)
	case schema != "":
		s.exec(`GRANT USAGE ON SCHEMA "`+schema+`" TO `+user, rights+`ALL TABLES IN SCHEMA "`+schema+`" TO `+user)
	default:
		s.exec(rights + "ALL TABLES IN SCHEMA public TO " + user)
	}
}

// nativeDSN returns the site's URL in its Go driver's own notation.
func (s *site) nativeDSN() string {
	u := s.url()
	password, _ := u.User.Password()
	if s.isMySQL() {
		return fmt.Sprintf("%s:%s@tcp(%s)%s?%s", u.User.Username(), password, u.Host, u.Path, u.RawQuery)
	}
	settings := u.Query()
	if s.engine == onMSSQL {
		dsn := fmt.Sprintf("server=%s,%s;user id=%s;password=%s", u.Hostname(), cmp.Or(u.Port(), "1433"), u.User.Username(), password)
		for name := range settings {
			dsn += ";" + name + "=" + settings.Get(name)
		}
		return dsn
	}
	settings.Set("host", u.Hostname())
	settings.Set("port", cmp.Or(u.Port(), "5432"))
	settings.Set("user", u.User.Username())
	settings.Set("password", password)
	settings.Set("dbname", s.databaseName())
	var pairs []string
	for name := range settings {
		pairs = append(pairs, name+"='"+strings.ReplaceAll(settings.Get(name), "'", `\'`)+"'")
	}
	return strings.Join(pairs, " ")
}
