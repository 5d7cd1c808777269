package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/pressly/goose/v3"
	goosedb "github.com/pressly/goose/v3/database"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/mappings"
)

// Each dialect keeps its migrations in its folder migrations, numbered from 1 without gaps.
// To add one, add its file, which must end by inserting its own row into restante_schema.
// That way the printed script leaves a database exactly as goose does.
//
// goose applies one migration at a time, on one connection:
//
//  1. SessionLock begins a transaction, and takes the schema lock in it. A lock of
//     the session would not work through PgBouncer.
//  2. goose reads the version again, and runs the next file in that transaction.
//  3. Insert commits, and SessionUnlock frees the lock.
//
// So a process that dies leaves neither the lock nor half a migration. The exception is MySQL,
// where DDL commits by itself and Galera's nodes do not share the lock. There each statement
// of a migration must be safe to repeat.

const (
	// schemaLockPause is the time between tries for the schema lock.
	schemaLockPause = 50 * time.Millisecond
	// schemaUnlockTimeout bounds freeing it, which goose asks for with no deadline.
	schemaUnlockTimeout = 5 * time.Second
	// migrationRetries bounds the retries after a conflict with a migration on another Galera node, which each step may meet.
	migrationRetries = 8
)

var errSchemaLocked = errors.New("another process is migrating")

// migrate applies the pending migrations. It holds no connection while it waits for the schema lock.
func (db *database) migrate(ctx context.Context) error {
	// A server that takes no writes is reported here as for any write, since goose goes around the pool's checks.
	if err := db.once(ctx, engine.ForWriting, db.render(nil, &mappings.Begin{}, &mappings.Commit{})); err != nil {
		return err
	}
	store := &gooseStore{db: db}
	// WithIsolateDDL keeps goose from beginning a second transaction. Closing the provider would close the pool.
	provider, err := goose.NewProvider(goose.DialectCustom, db.pool.DB(), migrationFiles{&db.spec, db.renderer},
		goose.WithStore(store), goose.WithSessionLocker(store), goose.WithIsolateDDL(true), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	for retries := 0; ; {
		_, err := provider.UpByOne(ctx)
		if partial, ok := errors.AsType[*goose.PartialError](err); ok {
			err = partial.Err
		}
		switch {
		case err == nil:
		case errors.Is(err, goose.ErrNoNextVersion):
			return nil
		case errors.Is(err, errSchemaLocked):
			if !async.Sleep(ctx, schemaLockPause) {
				return ctx.Err()
			}
		case db.spec.Classify(err) == engine.Raced && retries < migrationRetries:
			retries++
		default:
			return db.explain(ctx, err, false)
		}
	}
}

// gooseStore is goose's Store and SessionLocker, on the table restante_schema.
type gooseStore struct {
	db *database
	// committed is true once the transaction that holds the lock has committed.
	committed bool
	// adapted is true while the connection has had the AdaptSession command.
	adapted bool
}

func (s *gooseStore) run(ctx context.Context, conn engine.Querier, commands ...mappings.Command) error {
	return engine.OneByOne{Querier: conn}.Send(ctx, s.db.render(nil, commands...))
}

// SessionLock fails with errSchemaLocked if another process has the lock.
func (s *gooseStore) SessionLock(ctx context.Context, conn *sql.Conn) error {
	s.committed = false
	if err := s.run(ctx, conn, &mappings.AdaptSession{}); err != nil {
		return err
	}
	s.adapted = true
	if err := s.lock(ctx, conn); err != nil {
		return errors.Join(err, s.SessionUnlock(ctx, conn))
	}
	return nil
}

// lock also creates the SQL schema that the user has named, if it is missing.
func (s *gooseStore) lock(ctx context.Context, conn *sql.Conn) error {
	if err := s.run(ctx, conn, &mappings.Begin{}); err != nil {
		return err
	}
	var lock mappings.LockSchema
	err := s.run(ctx, conn, &lock)
	if err != nil && s.db.spec.Classify(err) != engine.Busy {
		return err
	}
	if err != nil || lock.Rows[0].Granted == 0 {
		return errSchemaLocked
	}
	find := mappings.FindSchema{Schema: s.db.schema}
	if err := s.run(ctx, conn, &find); err != nil || s.db.schema == "" || find.Rows[0].HasSchema != 0 {
		return err
	}
	return s.run(ctx, conn, &mappings.CreateSchema{})
}

// SessionUnlock rolls back what is not committed. If that fails it closes the connection, which does the same.
func (s *gooseStore) SessionUnlock(ctx context.Context, conn *sql.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, schemaUnlockTimeout)
	defer cancel()
	commands := []mappings.Command{&mappings.Rollback{}, &mappings.UnlockSchema{}, &mappings.RestoreSession{}}
	s.adapted = false
	if s.committed {
		commands = commands[1:]
	}
	if err := s.run(ctx, conn, commands...); err != nil {
		engine.Release(conn, true)
	}
	return nil
}

// Insert commits the row that the migration has inserted for itself.
func (s *gooseStore) Insert(ctx context.Context, conn goosedb.DBTxConn, migration goosedb.InsertRequest) error {
	version, err := s.GetLatestVersion(ctx, conn)
	if err != nil {
		return err
	}
	if version < migration.Version {
		return fmt.Errorf("migration %d did not insert its row into %s", migration.Version, s.Tablename())
	}
	err = s.run(ctx, conn, &mappings.Commit{})
	s.committed = err == nil
	return err
}

// GetLatestVersion is also called before the lock is taken.
func (s *gooseStore) GetLatestVersion(ctx context.Context, conn goosedb.DBTxConn) (_ int64, err error) {
	if !s.adapted {
		if err := s.run(ctx, conn, &mappings.AdaptSession{}); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, s.run(context.WithoutCancel(ctx), conn, &mappings.RestoreSession{})) }()
	}
	status, err := s.db.readStatus(func(command mappings.Command) error { return s.run(ctx, conn, command) })
	return int64(status.Current), err
}

// ListMigrations ends in version 0, as goose requires.
func (s *gooseStore) ListMigrations(ctx context.Context, conn goosedb.DBTxConn) (applied []*goosedb.ListMigrationsResult, err error) {
	latest, err := s.GetLatestVersion(ctx, conn)
	for version := latest; version >= 0; version-- {
		applied = append(applied, &goosedb.ListMigrationsResult{Version: version, IsApplied: true})
	}
	return applied, err
}

func (*gooseStore) Tablename() string { return "restante_schema" }

// TableExists keeps goose from creating the table, which the first migration does.
func (*gooseStore) TableExists(context.Context, goosedb.DBTxConn) (bool, error) { return true, nil }

func (*gooseStore) CreateVersionTable(context.Context, goosedb.DBTxConn) error {
	return errors.ErrUnsupported
}

func (*gooseStore) Delete(context.Context, goosedb.DBTxConn, int64) error {
	return errors.ErrUnsupported
}

func (*gooseStore) GetMigration(context.Context, goosedb.DBTxConn, int64) (*goosedb.GetMigrationResult, error) {
	return nil, errors.ErrUnsupported
}

// migrationFiles is a dialect's folder of migrations, whose files read as they are run: amended, and in the schema.
type migrationFiles struct {
	spec     *engine.Spec
	renderer *statement.Renderer
}

func (m migrationFiles) Open(name string) (fs.File, error) {
	if name == "." {
		return m.spec.Migrations.Open("migrations")
	}
	file, err := m.spec.Migrations.Open("migrations/" + name)
	if err != nil {
		return nil, err
	}
	stored, err := io.ReadAll(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	text := m.renderer.Migration(string(stored))
	if m.spec.Amend != nil {
		text = m.spec.Amend(text)
	}
	return migrationFile{File: file, text: strings.NewReader(text)}, nil
}

type migrationFile struct {
	fs.File
	text io.Reader
}

func (f migrationFile) Read(p []byte) (int, error) { return f.text.Read(p) }
