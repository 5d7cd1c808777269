package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/restante-mq/restante/cmd/restante/internal/serve"
	"github.com/restante-mq/restante/internal/async"
)

// catchHangUps keeps SIGHUP from ending the process, from now until it exits. One that comes early waits in the channel.
func (s *server) catchHangUps() {
	s.hangUps = make(chan os.Signal, 1)
	signal.Notify(s.hangUps, syscall.SIGHUP)
}

// reloadOnHangUp reloads at each SIGHUP until ctx ends.
func (s *server) reloadOnHangUp(ctx context.Context) {
	for async.Wait(ctx, s.hangUps) {
		if s.flags.config == "" {
			s.tell("Nothing to reload: there is no --config file.")
		} else if err := s.reload(ctx); err != nil {
			s.log.ErrorContext(ctx, "cannot reload, so the old settings stay in force", "error", hidePasswords(err.Error()))
		} else {
			s.tell("Reloaded the users, permissions and certificate of %s.", s.flags.config)
		}
	}
}

// reload applies the settings file, or none of it.
func (s *server) reload(ctx context.Context) error {
	flags := s.flags
	if file, err := os.Stat(string(flags.config)); err != nil || file.Mode().IsRegular() {
		flags.configText = nil
	} else {
		s.log.WarnContext(ctx, "the settings are not in a regular file, so only the certificate is read again; other changes need a restart")
	}
	connection, err := flags.connection()
	if err != nil {
		return err
	}
	next, err := serve.ParseAccess(string(flags.config), flags.configText)
	if err != nil {
		return err
	}
	current := s.broker.Gate.Access()
	if current.HasUsers() && !next.HasUsers() { // as in a file that is half written
		return errors.New("the file has no users, which would let anyone in; that needs a restart")
	}
	if next.HasTLS() != current.HasTLS() {
		s.log.WarnContext(ctx, "turning TLS on or off needs a restart")
		next = next.WithTLSOf(current)
	}
	if err := s.checkExposure(ctx, next); err != nil {
		return err
	}
	if inUse, err := s.flags.connection(); err != nil || connection != inUse {
		s.log.WarnContext(ctx, "a change to the store's connection needs a restart")
	}
	s.broker.Gate.Set(next)
	return nil
}
