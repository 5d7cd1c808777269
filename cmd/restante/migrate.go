package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/factory/builtin"
	"github.com/restante-mq/restante/internal/remedy"
	"github.com/restante-mq/restante/storage/driver"
)

func (a *app) migrateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "migrate",
		Short: "Apply, report or print the SQL schema",
		Long: `A command that writes upgrades the schema as it opens the store. Where the broker may not
change tables, run it with --no-migrate, and use these under another account.`,
		Example: `  restante migrate status
  restante migrate print > restante.sql`,
	}
	command.AddCommand(
		&cobra.Command{
			Use:     "up",
			Short:   "Apply the migrations that the database lacks",
			Example: "  restante migrate up --config settings.yaml",
			RunE:    a.reportSchema((*database.Dialect).Migrate),
		},
		&cobra.Command{
			Use:     "status",
			Short:   "Compare the database's schema with this program's, and change nothing",
			Example: "  restante migrate status",
			RunE:    a.reportSchema((*database.Dialect).Status),
		},
		a.migratePrintCommand(),
		a.migrateSQLCommand(),
	)
	return command
}

func (a *app) migratePrintCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "print",
		Short: "Print the DDL for an administrator to run",
		Long:  "Print the DDL for an administrator to run. It does not connect: the DSN or the\nsettings only choose the dialect and the schema.",
		Example: `  restante migrate print --dsn postgres:// > restante.sql
  restante migrate print --after 1`,
	}
	after := command.Flags().Int("after", 0, "print only what follows this `VERSION`, the current one of migrate status")
	command.RunE = func(*cobra.Command, []string) error {
		if *after < 0 {
			return misuse("--after cannot be negative")
		}
		dialect, config, err := a.dialect()
		if err != nil {
			return err
		}
		script, err := dialect.Script(config.Schema, *after)
		if err == nil {
			_, err = io.WriteString(a.stdout, script)
		}
		return err
	}
	return command
}

func (a *app) migrateSQLCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sql [NAME]",
		Short: "Print the SQL that a store runs for a named command, or list the names",
		Long: `Print the SQL that a store runs for a named command, or with no NAME list the names.
Comments name each placeholder's parameter, and a list is shown with two elements.
It does not connect: the DSN or the settings only choose the dialect and the schema.
So what a store adapts to each MySQL or MariaDB server, its session settings, is shown for MySQL.`,
		Example: `  restante migrate sql
  restante migrate sql LockReady --dsn postgres://`,
	}
	citus := command.Flags().Bool("citus", false, "print the SQL for a schema that Citus has distributed")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			_, err := fmt.Fprintln(a.stdout, strings.Join(database.Commands(), "\n"))
			return err
		}
		dialect, config, err := a.dialect()
		if err != nil {
			return err
		}
		text, err := dialect.CommandSQL(args[0], config.Schema, *citus)
		if errors.Is(err, driver.ErrNotFound) {
			return misuse("there is no SQL command %q; restante migrate sql lists them", args[0])
		} else if err != nil {
			return err
		}
		_, err = io.WriteString(a.stdout, text)
		return err
	}
	return command
}

func (a *app) dialect() (*database.Dialect, driver.Config, error) {
	connection, err := a.flags.connection()
	if err != nil {
		return nil, driver.Config{}, err
	}
	dialect, dsn := builtin.DialectOf(connection)
	if dialect == nil {
		return nil, driver.Config{}, misuse("this %s store has no SQL schema to migrate", connection.Driver)
	}
	config := driver.Config{DSN: dsn, Schema: connection.Schema, Logger: a.log}
	if !strings.HasSuffix(strings.TrimSuffix(dsn, "//"), ":") { // a bare scheme only chooses the dialect
		config.Schema, err = dialect.Schema(config)
	}
	return dialect, config, err
}

type schemaAction func(*database.Dialect, context.Context, driver.Config) (database.SchemaStatus, error)

func (a *app) reportSchema(action schemaAction) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		dialect, config, err := a.dialect()
		if err != nil {
			return err
		}
		connection, err := a.flags.connection()
		if err != nil {
			return err
		}
		status, err := action(dialect, command.Context(), config)
		if errors.Is(err, driver.ErrSchemaOld) {
			return fmt.Errorf("%w%s", err, a.target(connection).Migrations())
		} else if err != nil {
			return err
		}
		table := newTable(a.stdout)
		table.Row("current", strconv.Itoa(status.Current))
		table.Row("latest", strconv.Itoa(status.Latest))
		table.Row("state", schemaState(status, a.target(connection)))
		return table.Flush()
	}
}

func schemaState(status database.SchemaStatus, target remedy.Target) string {
	switch {
	case status.OldestCode > status.Latest:
		return "too new for this program; upgrade restante"
	case status.Current > status.Latest:
		return "newer than this program, which can still use it"
	case status.Current < status.Latest:
		return count(status.Latest-status.Current, "migration") + " pending; run: " + target.Command("migrate up")
	}
	return "up to date"
}
