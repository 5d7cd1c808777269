package connstring

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// pragmaPrefix begins each of Zongsoft's keys for a pragma.
const pragmaPrefix = "pragma:"

// sqliteTable has the keys of Microsoft.Data.Sqlite, System.Data.SQLite, Zongsoft, sqlite-jdbc, Rails, Prisma and SQLAlchemy.
func sqliteTable() table {
	const (
		// The store sets these, or does not depend on them. So synchronous=NORMAL leaves it fully synced.
		tuning = `journalmode synchronous busytimeout cachesize pagesize tempstore mmapsize foreignkeys recursivetriggers optimize
			autovacuum walautocheckpoint journalsizelimit lockingmode encoding analysislimit cachespill securedelete trustedschema`
		noEncryption = "the file cannot be encrypted"
	)
	readOnly := either(set("mode", "ro"), passOver)
	return table{
		"datasource filename database uri fulluri": func(r *reading, s setting) error {
			if !r.list { // SQLAlchemy's uri=true
				return either(passOver, passOver)(r, s)
			}
			return identifies("file")(r, s)
		},
		"mode": oneOf(table{
			"readwritecreate rwc": passOver, "readwrite rw": set("mode", "rw"), "readonly ro": set("mode", "ro"),
			"memory": refuse(useMemory),
		}),
		"readonly pragma:queryonly": readOnly,
		"failifmissing":             either(set("mode", "rw"), passOver),
		"version":                   oneOf(table{"3": passOver}),
		"pragma":                    each("_pragma"),
		"vfs vfsname":               as("vfs"),

		"password hexpassword textpassword key cipher pragma:key pragma:hexkey pragma:rekey": refuse(noEncryption),

		poolKeys: passOver,
		tuning + " " + regexp.MustCompile(`\w+`).ReplaceAllString(tuning, pragmaPrefix+"$0"): passOver,
		`cache timeout defaulttimeout new compress useutf16encoding binaryguid datetimeformat datetimekind legacyformat
		defaultisolationlevel transactionmode dateclass datestringformat checksamethread`: passOver,
	}
}

const useMemory = "for a store in memory, use the Memory factory"

// isSQLitesOwn knows the parameters of SQLite's URIs that no other library spells its own way, and those of the Go driver.
func isSQLitesOwn(key string) bool {
	return isListed(`immutable nolock psow modeof _txlock _auto_vacuum _vacuum _busy_timeout _timeout _foreign_keys _fk _journal_mode
		_journal _synchronous _sync _query_only _defensive _dqs _error_rc _inttotime _texttotime _time_format _time_integer_format _timezone`, key)
}

// SQLiteFile is what a string says of a SQLite file.
type SQLiteFile struct {
	// Name is a path, or a file: URI without its parameters.
	Name       string
	Parameters url.Values
	// OrRelative is true for sqlite:///path, which is absolute here and in Rails, but relative in SQLAlchemy and Django.
	OrRelative bool
}

// ReadSQLite reads a path, a file: URI, a URL or an ADO.NET string.
func ReadSQLite(text string) (SQLiteFile, error) {
	r, err := grammar{splitSQLite, sqliteTable(), isSQLitesOwn}.read(text)
	if err != nil {
		return SQLiteFile{}, err
	}
	_, rest := cutScheme(text)
	file := SQLiteFile{Name: r.pop("file"), OrRelative: !strings.Contains(r.scheme.name, "+") && regexp.MustCompile(`^///[^/]`).MatchString(rest)}
	file.Parameters = r.query()
	switch {
	case strings.HasPrefix(file.Name, "file:") && strings.Contains(file.Name, "?"): // a list's Data Source
		return ReadSQLite(file.Name + "&" + file.Parameters.Encode())
	case file.Name == "" || file.Name == ":memory:" || file.Name == "/:memory:":
		return file, errors.New("give the path of a file; " + useMemory)
	case strings.Contains(strings.ToLower(file.Name), "|datadirectory|"):
		return file, errors.New("|DataDirectory| means something only inside a .NET program; write the folder's path")
	}
	return file, nil
}

func splitSQLite(r *reading, text string) ([]setting, error) {
	r.scheme, text = cutScheme(text)
	if r.list = isList(text) && (r.scheme.engine == SQLite || r.scheme.engine == ""); r.list {
		return splitList(text, ";", adoQuotes)
	}
	if path, slashes := strings.CutPrefix(text, "///"); slashes && strings.Contains(r.scheme.name, "+") {
		text = path
	} else if r.scheme.engine == SQLite {
		text = strings.TrimPrefix(text, "//")
	}
	if regexp.MustCompile(`(?s)^(".*"|'.*')$`).MatchString(text) { // as a file of variables may leave them
		return nil, errors.New("it is still inside quotes; take them away")
	}
	name, query, _ := strings.Cut(text, "?")
	foreign := regexp.MustCompile(`(?i)://|^jdbc:|@(tcp6?|unix)\(|^[^/\\]{2,}:[^/\\]*@/|;[\w\s:]+=|;$|\b(password|pwd|host|server|dbname|data ?source)\s*=`)
	if r.scheme.engine != "" && r.scheme.engine != SQLite || !strings.HasPrefix(name, "file:") && foreign.MatchString(name) {
		return nil, errors.New("it is a URL or a connection string of another kind, not the path of a file")
	}
	r.values["file"] = name
	return splitQuery(query, url.QueryUnescape)
}
