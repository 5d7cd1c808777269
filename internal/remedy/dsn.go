package remedy

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/restante-mq/restante/internal/connstring"
)

// commandDSN returns a DSN in the form that --dsn takes from any working directory,
// or "" if it has no such form. An outside driver's URL counts as having none,
// since any part of it may be a secret.
func commandDSN(dsn string) string {
	if connstring.EngineOf(dsn) == connstring.SQLite || connstring.IsList(dsn) {
		dsn = plainSQLite(dsn)
	}
	switch {
	case strings.HasPrefix(dsn, "sqlite:file:"):
		return absoluteURI(dsn)
	case strings.HasPrefix(dsn, "sqlite:"):
		return absolute(dsn, "sqlite:")
	case strings.HasPrefix(dsn, "dir:"):
		return absolute(dsn, "dir:")
	case strings.HasPrefix(dsn, "journal:"):
		folder, database, _ := strings.Cut(dsn, ",")
		database = commandDSN(strings.TrimSpace(database))
		if database == "" {
			return ""
		}
		return absolute(folder, "journal:") + "," + database
	case strings.HasPrefix(dsn, "file:"):
		return absoluteURI("sqlite:" + dsn)
	case regexp.MustCompile(`^[\w+:-]+://`).MatchString(dsn) && connstring.EngineOf(dsn) != "" && !regexp.MustCompile(`@\w+\(`).MatchString(dsn),
		dsn == "memory:":
		return dsn // a URL, and not MySQL's user:password@tcp(host)
	}
	return guessScheme(dsn)
}

// plainSQLite rewrites any form of SQLite's DSN as sqlite:PATH. It leaves a DSN that it cannot read as it is.
func plainSQLite(dsn string) string {
	file, err := connstring.ReadSQLite(dsn)
	if err != nil || connstring.EngineOf(dsn) == "" && guessScheme(file.Name) == "" { // a list may be another engine's
		return dsn
	}
	if _, query, found := strings.Cut(dsn, "?"); found && !connstring.IsList(dsn) {
		return "sqlite:" + file.Name + "?" + query
	}
	return strings.TrimSuffix("sqlite:"+file.Name+"?"+file.Parameters.Encode(), "?")
}

// guessScheme is for a bare path, which a program may give an opener. What is on the disk tells its engine.
func guessScheme(dsn string) string {
	folder, database, _ := strings.Cut(dsn, ",")
	path, _, _ := strings.Cut(folder, "?")
	switch info, err := os.Stat(path); {
	case err != nil:
		return ""
	case !info.IsDir():
		return absolute(dsn, "sqlite:")
	case database != "":
		return commandDSN("journal:" + dsn)
	default:
		return absolute(dsn, "dir:")
	}
}

// absolute returns the prefix, the DSN's path made absolute, and its options.
func absolute(dsn, prefix string) string {
	path, options, hasOptions := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(dsn, prefix+"//"), prefix), "?")
	if whole, err := filepath.Abs(path); err == nil {
		path = whole
	}
	if hasOptions {
		path += "?" + options
	}
	return prefix + path
}

// absoluteURI is absolute for a SQLite URI, whose path is percent-encoded.
func absoluteURI(dsn string) string {
	const prefix = "sqlite:file:"
	rest := strings.TrimPrefix(dsn, prefix)
	folder, err := os.Getwd()
	if err != nil || strings.HasPrefix(rest, "/") || filepath.IsAbs(rest) {
		return dsn
	}
	return prefix + (&url.URL{Path: filepath.ToSlash(folder)}).EscapedPath() + "/" + rest
}

// secrets says where a DSN may hold a password.
type secrets int

const (
	none secrets = iota
	inUserInfo
	elsewhere
)

// cutPassword returns what surrounds the password of a URL. If it cannot be sure
// that the rest is free of secrets, it returns elsewhere.
func cutPassword(dsn string) (before, after string, _ secrets) {
	if regexp.MustCompile(`(?i)[?&;\s][^=?&;]*(pass|pwd|secret|token|credential|%)[^=?&;]*=`).MatchString(dsn) {
		return "", "", elsewhere
	}
	_, server, isURL := strings.Cut(dsn, "://")
	if !isURL || !strings.Contains(server, "@") {
		return "", "", none
	}
	parts := regexp.MustCompile(`^(.*?://[^:/?#@]*)(:[^/?#@]*)?(@[^@]*)$`).FindStringSubmatch(dsn)
	switch {
	case parts == nil:
		return "", "", elsewhere
	case len(parts[2]) <= len(":"):
		return "", "", none
	default:
		return parts[1] + ":", parts[3], inUserInfo
	}
}
