package sqlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"modernc.org/sqlite"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/internal/connstring"
	"github.com/restante-mq/restante/storage/driver"
)

func connect(ctx context.Context, dsn string) (engine.Pool, error) {
	uri, path, err := locate(dsn)
	if err != nil {
		return nil, err
	}
	durable := []string{"journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)", "journal_size_limit(67108864)"}
	readers, err := openPool(uri, path, append([]string{"busy_timeout(30000)"}, durable...)...)
	if err != nil {
		return nil, err
	}
	// The writer waits for the lock in short steps of its own. The driver's steps grow until a busy process starves the others.
	writers, err := openPool(uri, path,
		append([]string{"busy_timeout(3)", "wal_autocheckpoint(10000)", "cache_size(-16384)", "temp_store(MEMORY)"}, durable...)...)
	if err != nil {
		return nil, errors.Join(err, readers.Close())
	}
	writers.Pool.SetConnMaxIdleTime(0)
	p := newPool(readers, writers.Pool)
	// If several processes turn a new file to WAL mode at once, SQLite may refuse one without waiting.
	if err := whileLocked(ctx, func() error { return writers.Pool.PingContext(ctx) }); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), p.Close())
	}
	return p, nil
}

// openPool puts the settings in the DSN, so that each connection has them, except
// those that the user's URI sets itself.
func openPool(uri, path string, pragmas ...string) (*engine.SQLPool, error) {
	name, query, _ := strings.Cut(uri, "?")
	settings, err := url.ParseQuery(query)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	users := strings.ToLower(strings.Join(settings["_pragma"], " "))
	for _, pragma := range pragmas {
		if setting, _, _ := strings.Cut(pragma, "("); !strings.Contains(users, setting) {
			settings.Add("_pragma", pragma)
		}
	}
	settings.Set("_txlock", "immediate")
	settings.Set("_error_rc", "1")
	connector, err := sqlite.NewConnector(name + "?" + settings.Encode())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return engine.OwnPool(connector, path), nil
}

// connectReadOnly neither creates the file nor turns it to WAL mode. It is not opened
// read-only, since only a connection that may write removes the log when it closes.
func connectReadOnly(dsn string) (engine.Pool, error) {
	uri, path, err := locate(dsn)
	if err == nil {
		_, err = os.Stat(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, absentError{path}
	} else if err != nil {
		return nil, err
	}
	return openPool(uri, path, "busy_timeout(30000)", "synchronous(FULL)", "fullfsync(1)", "query_only(1)")
}

// absentError is both [engine.ErrAbsent] and [driver.ErrNotFound].
type absentError struct{ path string }

func (absentError) Unwrap() []error { return []error{engine.ErrAbsent, driver.ErrNotFound} }

// Error names the files beside the missing one that may have been meant.
func (e absentError) Error() string {
	text := "there is no store at " + e.path
	entries, err := os.ReadDir(filepath.Dir(e.path))
	if errors.Is(err, fs.ErrNotExist) {
		return text + ", and no such folder"
	}
	var names []string
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if !entry.IsDir() && slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, extension) {
			names = append(names, entry.Name())
		}
	}
	if len(names) == 0 {
		return text
	}
	return text + "; its folder has " + strings.Join(names[:min(len(names), 10)], ", ")
}

// pathOfURI returns the file that a file: URI names.
func pathOfURI(uri string) (string, error) {
	u, err := url.Parse(uri)
	if err != nil {
		return "", err
	}
	relative, err := url.PathUnescape(u.Opaque)
	path := cmp.Or(relative, u.Path)
	if drive := strings.TrimPrefix(path, "/"); strings.HasSuffix(filepath.VolumeName(drive), ":") {
		path = drive
	}
	return filepath.FromSlash(path), err
}

func checkDSN(dsn string) (schema string, _ error) {
	if _, _, err := locate(dsn); errors.Is(err, driver.ErrInvalid) {
		return "", err
	}
	return "", nil // a missing folder is no fault of the DSN's
}

// locate returns a DSN's URI, and its file's path.
func locate(dsn string) (uri, path string, err error) {
	file, err := connstring.ReadSQLite(dsn)
	if err != nil {
		return "", "", engine.BadDSN(err)
	}
	query := "?" + file.Parameters.Encode()
	if strings.HasPrefix(file.Name, "file:") {
		path, err = pathOfURI(file.Name)
		if err != nil {
			return "", "", engine.BadDSN(errors.New("the file: URI cannot be read; percent-encode its path's special characters"))
		}
		return file.Name + query, path, nil
	}
	if file.OrRelative && !exists(file.Name) && (strings.Count(file.Name, "/") == 1 || exists(file.Name[1:])) {
		return "", "", engine.BadDSN(fmt.Errorf("three slashes may mean either of two files; write sqlite:%s or sqlite:%s", file.Name[1:], file.Name))
	}
	// An absolute path keeps later connections on the same file after a change of directory.
	path, err = filepath.Abs(file.Name)
	if err != nil {
		return "", "", err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return "", path, fmt.Errorf("the folder of %s: %w", path, err)
	}
	slashed := "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")
	return (&url.URL{Scheme: "file", Path: slashed}).String() + query, path, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
