package main

import (
	"context"
	"errors"
	"os"

	"github.com/restante-mq/restante/integration/testserver"
)

// withCommand lends use the path of the restante command.
func (b *bench) withCommand(ctx context.Context, use func(program string) error) error {
	if b.command != "" {
		return use(b.command)
	}
	folder, err := os.MkdirTemp("", "restante-peers-")
	if err != nil {
		return err
	}
	program, err := testserver.BuildCommand(ctx, folder)
	if err == nil {
		err = use(program)
	}
	return errors.Join(err, os.RemoveAll(folder))
}

// storeFlags have the command open what [openStore] does.
func (s site) storeFlags(dsn string) []string {
	scheme := map[string]string{"sqlite": "sqlite:", "file": "dir:"}[s.name]
	return []string{"--dsn", scheme + dsn, "--identity", "peers"}
}
