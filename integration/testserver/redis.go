package testserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// Redis is not among [Engines], since it speaks no SQL. A private one syncs each
// write. It has one database, which [Server.CreateDatabase] lends to one user at a time.
const Redis Engine = "redis"

// prepareRedis takes each flag as a name and the words of its value.
func prepareRedis(d *daemon, server string, flags []string) {
	password := rand.Text()
	d.url.User = url.UserPassword("default", password)
	d.probe = func(ctx context.Context, url string) error { return askRedis(ctx, url, "dbsize") }
	d.command = func(port string) (command, error) {
		args := []string{
			"--bind", loopback, "--port", port, "--dir", d.workspace.folder, "--requirepass", password,
			"--appendonly", "yes", "--appendfsync", "always", "--save", "",
		}
		for _, flag := range flags {
			name, value, _ := strings.Cut(flag, "=")
			args = append(append(args, name), strings.Split(value, " ")...)
		}
		return command{program: server, args: args, stopSignal: syscall.SIGKILL}, nil
	}
}

func askRedis(ctx context.Context, url string, args ...any) error {
	options, err := redis.ParseURL(url)
	if err != nil {
		return err
	}
	// Dialling first keeps the client from logging each refusal.
	if err := dial(ctx, options.Addr); err != nil {
		return err
	}
	options.ReadTimeout = patience // emptying millions of messages takes longer than the default
	client := redis.NewClient(options)
	if err := errors.Join(client.Do(ctx, args...).Err(), client.Close()); err != nil {
		return fmt.Errorf("%v: %w", args, err)
	}
	return nil
}

func (s *Server) emptyRedis() error {
	if s.down() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return askRedis(ctx, s.URL(), "flushall")
}
