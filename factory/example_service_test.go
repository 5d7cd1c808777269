package factory_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/storage"
)

type order struct{ Customer, Item string }

// shop has its tables and its messages in one database.
type shop struct {
	db    *sql.DB
	store *storage.Store
}

// place commits an order and its message together.
func (s shop) place(ctx context.Context, o order) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()

	if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?)", o.Customer, o.Item); err != nil {
		return err
	}
	// The key has each customer's orders shipped one at a time, in order.
	if _, err := s.store.Outbox(database.Tx(tx)).Send(ctx, "shipping", storage.Message{Key: o.Customer, Body: body}); err != nil {
		return err
	}
	return tx.Commit()
}

// ship commits a parcel and the acknowledgement together, so no order is shipped twice.
func (s shop) ship(ctx context.Context, d *storage.Delivery, o order) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()

	if err := s.store.Outbox(database.Tx(tx)).Ack(ctx, d); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO parcels VALUES (?, ?)", o.Customer, o.Item); err != nil {
		return err
	}
	return tx.Commit()
}

// runShop ships orders until ctx ends. serve stands for the rest of the service, such as an HTTP server.
func runShop(ctx context.Context, settingsFile string, serve func(context.Context, shop) error) error {
	settings, err := factory.LoadSettings(settingsFile)
	if err != nil {
		return err
	}
	registry := factory.NewRegistry(settings)
	if err := registry.Register("Sqlite", sqlite.Open); err != nil {
		return err
	}
	store, err := registry.Open(ctx, "Sqlite", "Shop")
	if err != nil {
		return err
	}
	defer store.Close()

	connection, err := registry.Connection("Sqlite", "Shop")
	if err != nil {
		return err
	}
	db, err := sql.Open("sqlite", connection.Value+"?_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=fullfsync(1)")
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.ExecContext(ctx, `
		CREATE TABLE IF NOT EXISTS orders (customer TEXT, item TEXT);
		CREATE TABLE IF NOT EXISTS parcels (customer TEXT, item TEXT)`); err != nil {
		return err
	}

	s := shop{db, store}
	// If either part fails, the other stops. The pool and the store close only when both have finished.
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return serve(ctx, s) })
	parts.Go(func() error {
		return store.Work(ctx, "shipping", storage.JSON(s.ship), storage.WorkOptions{Concurrency: 4})
	})
	return parts.Wait()
}

const shopSettings = `
data:
  connectionSettings:
    - {name: Shop, driver: Sqlite, value: %q}
`

// A whole service: a settings file, a named factory, an order and its message in one
// transaction, workers ordered by customer, and a clean shutdown.
func Example_service() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	folder, err := os.MkdirTemp("", "restante")
	check(err)
	defer os.RemoveAll(folder)
	settingsFile := filepath.Join(folder, "shop.yaml")
	check(os.WriteFile(settingsFile, fmt.Appendf(nil, shopSettings, filepath.Join(folder, "shop.db")), 0o600))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	check(runShop(ctx, settingsFile, func(ctx context.Context, s shop) error {
		defer stop() // as Ctrl-C would
		orders := []order{{"Ada", "teapot"}, {"Bob", "grinder"}, {"Ada", "tea"}, {"Bob", "coffee"}, {"Ada", "cups"}}
		for _, o := range orders {
			check(s.place(ctx, o))
		}
		for shipped := 0; shipped < len(orders); time.Sleep(10 * time.Millisecond) {
			check(s.db.QueryRowContext(ctx, "SELECT COUNT(*) FROM parcels").Scan(&shipped))
		}
		for _, customer := range []string{"Ada", "Bob"} {
			var items string
			check(s.db.QueryRowContext(ctx, "SELECT group_concat(item, ', ' ORDER BY rowid) FROM parcels WHERE customer = ?", customer).Scan(&items))
			fmt.Println(customer, "got", items)
		}
		return nil
	}))
	// Output:
	// Ada got teapot, tea, cups
	// Bob got grinder, coffee
}
